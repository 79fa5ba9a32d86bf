// What the code of every CPU variant takes, beside its transfers: one tile of a step.
#pragma once

#include <cstdint>

#include "runtime/abi/stage.h"

namespace stride0::runtime {

/// The most axes that a variant's code loops over.
constexpr int max_kernel_rank = 6;

/// Those of a reduction's call, which makes `Outer` times `Columns` results.
enum ReductionAxis : std::uint8_t { Reduced = 0, Columns = 1, Outer = 2 };

/// Every member is one 64-bit word. Only the axes that the variant has need be set.
struct KernelCall {
  std::int64_t extents[max_kernel_rank];
  std::int64_t position;       // along the first axis: how many the earlier calls took
  const volatile int* cancel;  // ends a kernel's loops without a count

  // Of a reduction. One over columns may take several calls.
  std::int64_t run_shift;
  std::int64_t finishes;      // not 0 in the last call
  char* state;                // the accumulators between such calls
  std::int64_t state_stride;  // bytes for one accumulator of every column

  struct Operand {
    char* address;                          // of a counter: four times its value
    std::int64_t strides[max_kernel_rank];  // in bytes
  } operands[max_operands];
};

}  // namespace stride0::runtime
