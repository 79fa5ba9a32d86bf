// Makes up calls that pass a program's checks, to find out which patterns it is likely to meet.
#pragma once

#include <map>

#include "program/calls.h"
#include "program/tables.h"

namespace stride0 {

class Prober {
 public:
  explicit Prober(const Program& program);

  /// Values for some of the extents, and argument values, that the signature leaves open.
  using Pins = std::map<int, int64_t>;

  /// The likeliest first; the very first pins nothing.
  [[nodiscard]] std::vector<Pins> likely_pins() const;

  /// Also pins the last open extent of the argument that has the most, unless it is pinned.
  [[nodiscard]] Pins with_innermost(Pins pins, int64_t extent) const;

  /// Sets whatever is not pinned to `usual`, then mends what fails a check.
  [[nodiscard]] std::optional<CallShapes> solve(Pins pins, int64_t usual) const;
  /// With the first of a few usual extents that works.
  [[nodiscard]] std::optional<CallShapes> solve(const Pins& pins) const;

  [[nodiscard]] const stride0_function& function() const { return tables_.function(); }

 private:
  struct Variable {
    int argument;
    int index;
    bool is_value;
  };
  [[nodiscard]] CallShapes instantiate(const Pins& pins, int64_t usual) const;
  [[nodiscard]] std::optional<int> variable_in(Register scalar) const;
  bool mend(Register condition, const runtime::List* registers, Pins& pins) const;
  /// A variable outside `fixed`, and the next larger value of it for which the condition holds.
  [[nodiscard]] std::optional<std::pair<int, int64_t>> raise(Register condition,
                                                             const runtime::List* registers,
                                                             const Pins& fixed) const;

  const Program& program_;
  Tables tables_;
  CallShapes declared_;
  std::vector<Variable> variables_;
  bool hopeless_ = false;  // too many values give extents to make them up
};

}  // namespace stride0
