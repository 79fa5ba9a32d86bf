// Cuts a nest into tiles: boxes that one call of its variant's code can compute.
#pragma once

#include "runtime/plan.h"

namespace stride0::runtime {

/// The longest stretch of an axis that a kernel, which indexes with 32 bits, can cover.
int64_t reachable(const Step& step, int axis);

bool has_transposed_operand(const Step& step);

/// Gives the step's tiling the extents, counts and size of tiles of about `budget` elements.
void cut_into_tiles(Step& step, int64_t budget);

/// Whether each tile's outputs together fill one stretch of memory.
bool outputs_fill_stretch(const Step& step);

}  // namespace stride0::runtime
