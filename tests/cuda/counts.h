// What the stand-in has counted. standInTakeCounts gives it, and starts again from 0.
#pragma once

#include <cstdint>

namespace stride0::stand_in {

struct Counts {
  uint64_t kernels;
  uint64_t copies;  // and fills

  /// The sectors of 32 bytes that each launch reads, and those that it writes.
  uint64_t moved_bytes;
  /// What the instructions themselves take from global memory, and put there.
  uint64_t loaded_bytes;
  uint64_t stored_bytes;
  uint64_t bytes_by_width[5];  // of those, in accesses of 1, 2, 4, 8 and 16 bytes
  /// Each thread counts as many as the busiest of its warp, by Instruction::weight.
  uint64_t instructions;
};

}  // namespace stride0::stand_in
