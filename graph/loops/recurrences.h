// A recurrence is a loop that walks along the rows of tensors (induction.h), and whose states are
// elementwise in themselves: `state = 0.9 * state + x[i]`. It is one reduction along the rows.
#pragma once

#include "graph/loops/loops.h"

namespace stride0 {

/// The final states. None if the loop is no recurrence; the nodes added so far are then of no use.
std::optional<Values> build_recurrence(Builder& builder, const Iteration& iteration);

}  // namespace stride0
