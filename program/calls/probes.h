// Makes up calls that pass a program's checks, to find out which patterns it is likely to meet.
// It pins a few unknowns (unknowns.h) by a guess (likely_pins.h), gives all others one usual value,
// and plans that call. Each check that fails suggests one more pin (failed_check.h).
#pragma once

#include "program/calls/calls.h"
#include "program/calls/tables.h"
#include "program/calls/unknowns.h"

namespace stride0 {

/// The program must outlive it.
class Prober {
 public:
  explicit Prober(const Program& program);

  using Pins = stride0::Pins;

  /// The likeliest first; the very first pins nothing.
  [[nodiscard]] std::vector<Pins> likely_pins() const;

  /// Also pins the last unknown of the argument that has the most, unless it is pinned.
  [[nodiscard]] Pins with_innermost(Pins pins, int64_t extent) const;

  /// A call that has these pins and passes the checks. Other unknowns are `usual` if they can be.
  [[nodiscard]] std::optional<CallShapes> solve(const Pins& pins, int64_t usual) const;
  /// With the first of a few usual extents that works.
  [[nodiscard]] std::optional<CallShapes> solve(const Pins& pins) const;

  [[nodiscard]] const stride0_function& function() const { return tables_.function(); }

 private:
  const Program& program_;
  Tables tables_;
  Unknowns unknowns_;
};

}  // namespace stride0
