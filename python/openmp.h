// Runs a call's tasks on PyTorch's threads. They spin after its own work, and would starve ours.
#pragma once

#include <cstdint>

#include "runtime/abi/tables.h"

namespace stride0 {

/// `library` is a handle from dlopen. False if it and those that it needs have no OpenMP.
bool find_openmp(void* library);

/// Does nothing before find_openmp.
void use_openmp(stride0_options& options);

}  // namespace stride0
