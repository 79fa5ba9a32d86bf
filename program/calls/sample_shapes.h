// Makes up calls that pass a program's checks, to find out which patterns it is likely to meet.
// It binds a few unknowns (unknowns.h) by a guess (likely_bindings.h), gives all others one usual
// value, and plans that call. Each check that fails suggests one more binding (failed_check.h).
#pragma once

#include "program/calls/calls.h"
#include "program/calls/tables.h"
#include "program/calls/unknowns.h"

namespace stride0 {

/// The program must outlive it.
class Sampler {
 public:
  explicit Sampler(const Program& program);

  using Bindings = stride0::Bindings;

  /// The likeliest first; the very first binds nothing.
  [[nodiscard]] std::vector<Bindings> likely_bindings() const;

  /// Also binds the last unknown of the argument that has the most, unless it is bound.
  [[nodiscard]] Bindings with_innermost(Bindings bindings, int64_t extent) const;

  /// A call that has these bindings and passes the checks. Other unknowns are `usual` if they can
  /// be.
  [[nodiscard]] std::optional<CallShapes> solve(const Bindings& bindings, int64_t usual) const;
  /// With the first of a few usual extents that works.
  [[nodiscard]] std::optional<CallShapes> solve(const Bindings& bindings) const;

  [[nodiscard]] const stride0_function& function() const { return tables_.function(); }

 private:
  const Program& program_;
  Tables tables_;
  Unknowns unknowns_;
};

}  // namespace stride0
