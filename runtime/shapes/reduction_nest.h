// From the views of a reduction or a scan to loop nests. Their first axes are the reduced ones, at
// least one; then come the kept ones, at least two.
#pragma once

#include "runtime/shapes/views.h"

namespace stride0::runtime {

/// Plans the steps of a stage, which may also be a map. `views` are the kernel's inputs and then
/// its outputs.
void add_stage(Planner& planner, const Stage& stage, std::span<View> views);

/// For a GPU's kernel with several ops. False if its rows or columns would be cut into parts.
bool add_stage_as_one_step(Planner& planner, const Stage& stage, std::span<View> views);

/// Makes a column reduction write `parts` partial results, `part_strides` bytes apart for each
/// output. Gives the step that combines them.
Step& split_reduction(Planner& planner, Step& step, int64_t parts, int64_t* part_strides);

/// The positions that go into one result.
int64_t reduction_length(const Step& step);

}  // namespace stride0::runtime
