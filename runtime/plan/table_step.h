// The step of a stage whose code walks its tensors in its own way.
#pragma once

#include "runtime/shapes/views.h"

namespace stride0::runtime {

/// Its nest is the first axis of the views, and its operands are tables that span the others. Their
/// elements are cut into so many `parts`. The caller inserts it into the plan.
Step& step_of_tables(Planner& planner, const Stage& stage, std::span<const View> views,
                     std::span<const int> parts);
/// The same, but its nest has one position.
Step& step_of_whole_tables(Planner& planner, const Stage& stage, std::span<const View> views);

}  // namespace stride0::runtime
