// What a block's threads can address, and the checks on each access.
#pragma once

#include "tests/cuda/execute.h"

namespace stride0::stand_in {

class BlockMemory {
 public:
  BlockMemory(const Launch& launch, Memory& memory);

  void start_block();
  void pass_barrier() { ++phase_; }

  void load(const Thread& thread, Space space, uint64_t address, std::span<char> to);
  void store(const Thread& thread, Space space, uint64_t address, std::span<const char> from);

 private:
  /// Who has touched a byte of shared memory since the last barrier.
  struct Touches {
    static constexpr uint16_t nobody = 0xffff;
    static constexpr uint16_t several = 0xfffe;
    uint32_t phase = 0;
    uint16_t writer = nobody;
    uint16_t reader = nobody;
  };

  /// Also sets `space` to the one that the address turns out to be in.
  char* locate(const Thread& thread, Space& space, uint64_t address, size_t bytes);
  char* global(uint64_t address, size_t bytes);
  Touches& touches(const char* byte);

  const Launch& launch_;
  Memory& memory_;
  std::vector<char> parameters_;
  std::vector<Region> regions_;
  std::vector<char> shared_;
  std::vector<Touches> touches_;
  uint32_t phase_ = 0;
};

}  // namespace stride0::stand_in
