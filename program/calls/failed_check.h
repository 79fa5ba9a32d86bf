// A check that a made-up call has failed, and two ways to find a binding that may pass it.
#pragma once

#include "program/calls/unknowns.h"

namespace stride0 {

struct Binding {
  Unknown unknown;
  int64_t value;
};

struct FailedCheck {
  const Program& program;
  const Unknowns& unknowns;
  Register condition;
  /// What each register up to `condition` held in that call; none if it was not one integer.
  std::vector<std::optional<int64_t>> values;
};

/// Where a false `a == b` or `a <= b` in the condition has an unknown without a binding on one
/// side, gives it the value of the other side.
std::optional<Binding> binding_by_matching(const FailedCheck& check, const Bindings& bindings);

/// Counts one unknown without a binding upwards until the condition holds. This solves what
/// matching cannot, such as that an extent is 128 * b + 300 for some b.
std::optional<Binding> binding_by_raising(const FailedCheck& check, const Bindings& bindings);

}  // namespace stride0
