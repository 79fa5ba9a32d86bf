// Cuts a nest into tiles: boxes that one call of its variant's code can compute.
#pragma once

#include "runtime/plan/plan.h"

namespace stride0::runtime {

/// The longest stretch of an axis that a kernel, which indexes with 32 bits, can cover.
int64_t reachable(const Step& step, int axis);

/// Whether an input lies in another order than the loops take, as a transposed one does.
bool has_crossing_input(const Step& step);
/// Fills `order` with the step's axes, from the operand's smallest stride up.
void axes_by_stride(const Step& step, const Operand& operand, int* order);

/// Gives the step's tiling the extents, counts and size of tiles of about `budget` elements.
/// A tile reads a crossing input in stretches of `stretch` bytes, if it can.
void cut_into_tiles(Step& step, int64_t budget, int64_t stretch = 0);

/// Whether each tile's outputs together fill one stretch of memory.
bool outputs_fill_stretch(const Step& step);

}  // namespace stride0::runtime
