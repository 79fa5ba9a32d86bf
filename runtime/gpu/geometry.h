// Deals a step to the blocks and threads of a GPU.
#pragma once

#include "runtime/gpu/launcher.h"

namespace stride0::runtime {

/// Whether the step's extents, strides and addresses suit the variant. Without `tensors`, they are
/// taken to be aligned.
bool suits_grid(const stride0_variant& variant, const Step& step, const DLTensor* const* tensors);

/// Cuts the step into tiles that one launch each can index, and gives it its work memory. False if
/// its variant cannot take them.
bool cut_into_launches(Planner& planner, Step& step);

/// All the passes of one tile.
void launch_tile(Launcher& launcher);

}  // namespace stride0::runtime
