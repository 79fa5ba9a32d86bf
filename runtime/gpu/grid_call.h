// What a GPU kernel takes: one small structure, by value.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/plan/pattern.h"

namespace stride0::runtime {

/// How a kernel deals a step to its threads.
enum class GridForm : std::uint8_t {
  None,           // the variant is for the CPU
  Elements,       // of a map, in their order
  Tiles,          // a block takes a tile of a map's first two axes
  Rows,           // a part of a warp reduces each short row
  WarpRows,       // one or more warps reduce each row, which is one segment of the fixed order
  LongRows,       // a block reduces each row, a few segments at a time
  Columns,        // a team reduces each column, or a part of it
  Sequence,       // a thread walks each column, which its block has brought into shared memory
  RowScan,        // a thread takes each run of a scan, and its neighbours take the next runs
  ColumnScan,     // the same, but they take the next columns
  Product,        // a block takes a tile of the results
  Owners,         // of a scatter: a thread walks all the positions that may meet
  SortedScatter,  // they are sorted by their places first
  Sort,
  Solve,
  Stencil,  // a block computes a tile of several maps, which pass values through shared memory
  Pieces,   // a thread takes a position of a result, and runs the maps that write there
  Routine,  // one block runs a whole loop
};

/// A variant has a kernel for each of its *passes*. These are their numbers.
enum ScanPass : std::uint8_t { ScanTiles = 0, SumTiles = 1, SumSums = 2 };
enum SortPass : std::uint8_t { SortTiles = 0, MergeRuns = 1, ApplyUpdates = 2 };
enum SolvePass : std::uint8_t { SolvePanel = 0, UpdateRest = 1 };
constexpr int most_passes = 3;

/// What a variant's `code` gives for each pass: PTX or OpenCL C.
struct GridText {
  const char* portable;
  const char* newer;  // for compute capability 8.0 and later
};

constexpr int warp_threads = 32;
/// The most axes of a reduction in one launch.
constexpr int most_kept_axes = 4;
constexpr int most_reduced_axes = 3;
/// Each thread of a team takes one run, so a team reduces a column up to this long.
constexpr int longest_team_column = 512;
/// Of a row that one block reduces.
constexpr int most_row_segments = 256;
/// The axes along which only one factor of a product moves are its *side*.
constexpr int most_side_axes = 3;
constexpr int most_batch_axes = 2;
/// A product with a side up to this long is taken as so many products of a matrix and a vector.
constexpr int longest_thin_side = 4;
/// The rows or columns of a solve that are finished before the rest is updated.
constexpr int solve_panel = 32;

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
  Divisor spans[2 * most_side_axes + most_batch_axes + most_reduced_axes];
  char* work;  // memory that the passes of a step share

  // For reductions and scans. A scatter is like one over the axes along which positions may meet.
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

  /// The segments of a long row, the chains of a product, or the tiles of a scan.
  struct Parts {
    std::uint32_t count;
    std::uint32_t length;  // of all but the last in a period
    std::uint32_t period;  // the positions after which they start afresh
    std::uint32_t in_a_period;
    Divisor by_period;
    std::uint32_t periods;     // of a row
    std::uint32_t in_a_block;  // of a scan
  } parts;

  /// A product's sides take the first slots, by the order of its factors, and its batch the next.
  /// Each factor has the terms of its summed axes in the slots of the other's side.
  struct Side {
    std::uint32_t positions;
    std::uint32_t tiles;
    Divisor by_tiles;
  } sides[2];

  /// A word holds a key above its position. `work` has room for each row of words twice.
  struct Sort {
    std::uint32_t rows;
    std::uint32_t length;
    std::uint32_t wanted;  // of the smallest
    std::uint32_t width;   // of the runs that a pass sorts, or that it merges in pairs
    std::uint32_t is_last;
    Divisor by_pair;  // the blocks that merge one pair
    Divisor by_row;   // those of one row
    std::uint32_t pair_blocks;
    std::uint32_t row_blocks;
    std::uint32_t columns;  // of a scatter, which share a row of keys
    Divisor by_columns;
    std::int64_t source;  // in `work`, in words
    std::int64_t target;
    std::int64_t lowest;  // the offset of a scatter whose key is 0
  } sort;

  struct Solve {
    std::uint32_t rows;
    std::uint32_t columns;
    std::uint32_t first;  // of the panel
    std::uint32_t end;
    std::uint32_t threads;
    std::int64_t triangle_strides[2];
  } solve;

  struct Operand {
    char* address;       // null for a counter, and for a single element that is passed as `value`
    std::int64_t value;  // a counter's first
    /// In elements. Those of tiles end with the strides of the first two axes.
    std::int64_t terms[max_kernel_rank + 2];
  } operands[max_operands];
};

constexpr size_t grid_call_bytes(size_t operands) {
  return offsetof(GridCall, operands) + operands * sizeof(GridCall::Operand);
}
/// CUDA's limit. What the operands leave of it may hold further *words* of 64 bits.
constexpr size_t most_call_bytes = 4096;
static_assert(sizeof(GridCall) <= most_call_bytes);
constexpr size_t most_call_words(size_t operands) {
  return (most_call_bytes - grid_call_bytes(operands)) / sizeof(std::int64_t);
}

/// The alignment of a wide access, which is also the most that one instruction of it moves.
constexpr int wide_alignment(int bytes) { return (bytes | 16) & -(bytes | 16); }

/// The name of the kernel in its text.
constexpr const char* grid_entry = "stride0_grid";

}  // namespace stride0::runtime
