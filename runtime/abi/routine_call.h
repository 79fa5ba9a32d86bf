// What the code of a routine takes. A routine is a whole loop as one function: its control flow,
// and its small stages. It asks the runtime for the large ones, which come in *segments*.
#pragma once

#include <cstdint>

namespace stride0::runtime {

/// The code gives 0, or else 1 more than the number of the message of a check that has failed.
struct RoutineCall {
  const std::int64_t* parameters;  // extents, strides and conditions from the shape program
  char* const* addresses;
  const volatile int* cancel;  // the code returns at the end of an iteration if this is not 0
  void (*run_segment)(const RoutineCall* call, std::int64_t segment);
};

}  // namespace stride0::runtime
