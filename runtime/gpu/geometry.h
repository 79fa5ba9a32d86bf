// Deals a step to the blocks and threads of a GPU.
#pragma once

#include "runtime/cpu/tile_cursor.h"
#include "runtime/gpu/grid_call.h"

namespace stride0::runtime {

/// Whether the step's extents, strides and addresses allow the variant's wide accesses. Without
/// `tensors`, they are taken to be aligned.
bool suits_grid(const stride0_variant& variant, const Step& step, const DLTensor* const* tensors);

/// Cuts the step into tiles that one launch each can index. False if its variant cannot take them.
bool cut_into_launches(Step& step);

struct Launch {
  const char* text;  // PTX or OpenCL C
  std::uint32_t blocks;
  std::uint32_t threads;
  int operands;
  GridCall call;
};

void describe_launch(const Step& step, const TileCursor& tile, Launch& launch);

}  // namespace stride0::runtime
