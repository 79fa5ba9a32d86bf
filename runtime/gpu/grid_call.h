// What a GPU kernel takes: one small structure, by value.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/plan/pattern.h"

namespace stride0::runtime {

/// How a kernel deals a step to its threads.
enum class GridForm : std::uint8_t {
  None,      // the variant is for the CPU
  Elements,  // of a map, in their order
  Tiles,     // a block takes a tile of a map's first two axes
  Rows,      // a team of threads reduces each row
  Columns,   // a team reduces each column, or a part of it
  Sequence,  // a thread walks each column, which its block has brought into shared memory
  Owners,  // of a scatter: a thread walks the positions that may meet, and takes those of its share
  OwnerBlocks,  // the same, but a block's threads search the positions together
};

constexpr int warp_threads = 32;
/// The most axes of a reduction in one launch.
constexpr int most_kept_axes = 4;
constexpr int most_reduced_axes = 3;
/// Each thread of a team takes one run, so a team reduces a column up to this long.
constexpr int longest_team_column = 512;

/// n / d is the high word of 2 * n * multiplier, shifted right, for n under 2^31.
struct Divisor {
  std::uint32_t multiplier;
  std::uint32_t shift;
};

/// An index counts the positions of several axes, innermost first. Its *quotient* for an axis is
/// the index over the positions of the axes before. An operand's element lies at the sum of these
/// quotients, each times a *term*, which saves taking remainders.
struct GridCall {
  std::uint32_t count;  // of elements, tiles or results
  std::uint32_t first;  // the position of a counting kernel's first element
  std::uint32_t extents[2];
  /// For the quotients from the second axis on. A reduction's kept axes come before its reduced
  /// ones.
  Divisor spans[most_kept_axes + most_reduced_axes];

  // The rest of the header is for reductions. A scatter uses it as one over the axes along which
  // positions may meet, with a share of the places for each of its `runs`.
  std::int64_t length;
  std::int64_t part_stride;  // from one partial result to the next
  std::uint32_t pairwise;    // not 0 if each run is a single element
  std::uint32_t runs;        // that a team takes
  std::uint32_t across;      // the threads side by side in a run
  std::uint32_t teams;       // in a block
  std::uint32_t blocks;      // for one part of the columns
  Divisor by_runs;
  Divisor by_across;
  Divisor by_blocks;

  struct Operand {
    char* address;       // null for a counter, and for a single integer that is passed as `value`
    std::int64_t value;  // a counter's first
    /// In elements. Those of tiles end with the strides of the first two axes.
    std::int64_t terms[max_kernel_rank + 2];
  } operands[max_operands];
};

constexpr size_t grid_call_bytes(size_t operands) {
  return offsetof(GridCall, operands) + operands * sizeof(GridCall::Operand);
}
static_assert(sizeof(GridCall) <= 4096, "CUDA's limit");

/// The alignment of a wide access, which is also the most that one instruction of it moves.
constexpr int wide_alignment(int bytes) { return (bytes | 16) & -(bytes | 16); }

/// The name of the kernel in its text.
constexpr const char* grid_entry = "stride0_grid";

}  // namespace stride0::runtime
