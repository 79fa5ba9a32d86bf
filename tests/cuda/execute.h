// Runs a kernel: one block after another, and each thread until it has to wait for others.
#pragma once

#include "tests/cuda/counts.h"
#include "tests/cuda/memory.h"
#include "tests/cuda/program.h"

namespace stride0::stand_in {

struct Launch {
  std::shared_ptr<const Module> code;
  const Kernel* kernel;
  int device;
  Dimensions grid;
  Dimensions block;
  uint32_t dynamic_shared_bytes;
  std::vector<char> parameters;

  [[nodiscard]] uint32_t dynamic_shared_offset() const {
    return (kernel->shared_bytes + 15) / 16 * 16;
  }
};

/// Fails at the first fault, and says where it was.
void execute(const Launch& launch, Memory& memory, Counts& counts);

}  // namespace stride0::stand_in
