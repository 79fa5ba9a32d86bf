// What the code of a fold takes. A fold is a reduction or a scan: it walks the reduced axes, and
// carries accumulators from one position to the next. docs/numerics.md gives the order.
#pragma once

#include <cstdint>

#include "runtime/abi/errands.h"
#include "runtime/abi/stage.h"

namespace stride0::runtime {

/// Positions that are combined one after another, before such runs are combined pairwise.
constexpr int usual_run_shift = 4;
/// A row is dealt to at most this many lanes.
constexpr int most_lanes = 32;
/// A longer row is cut into segments, whose results form a row again.
constexpr std::int64_t longest_segment = 8192;
/// The widest vector of a column fold; its state has that much room to spare.
constexpr int most_fold_columns = 128;

/// Every member is one 64-bit word. The code makes `count` times `columns` results.
struct FoldCall {
  std::int64_t length;   // of the reduced axis, in this call
  std::int64_t columns;  // along the first kept axis
  std::int64_t count;    // along the second
  std::int64_t run_shift;

  // A column fold may take several calls.
  std::int64_t position;  // how many positions the earlier calls took
  std::int64_t finishes;  // not 0 in the last call

  Errands* errands;
  char* state;                // the accumulators between such calls
  std::int64_t state_stride;  // bytes for one accumulator of every column

  struct Operand {
    char* address;      // of the counter: four times its value
    std::int64_t step;  // strides in bytes, for the three axes above
    std::int64_t column_stride;
    std::int64_t outer_stride;
  } operands[max_operands];
};
static_assert(offsetof(FoldCall, errands) == errands_offset);

}  // namespace stride0::runtime
