// What a block's threads can address, and the checks on each access.
#pragma once

#include "tests/cuda/execute.h"
#include "tests/cuda/races.h"

namespace stride0::stand_in {

class BlockMemory {
 public:
  BlockMemory(const Launch& launch, Memory& memory, Counts& counts);

  void start_block();
  RaceFinder& races() { return races_; }

  void load(const Thread& thread, Space space, uint64_t address, std::span<char> to);
  void store(const Thread& thread, Space space, uint64_t address, std::span<const char> from);
  /// For an atomic instruction, which races with no other.
  char* change(const Thread& thread, Space space, uint64_t address, size_t bytes);

 private:
  /// An allocation that this launch has touched.
  struct Touched : Region {
    std::vector<uint8_t> sectors;  // a bit for whether each was read, and one for written
    std::vector<Touches> touches;  // empty if it is too large to follow
  };
  struct Place {
    char* bytes;
    std::span<Touches> touches;
  };

  /// Also sets `space` to the one that the address turns out to be in.
  Place locate(const Thread& thread, Space& space, uint64_t address, size_t bytes, uint8_t use);
  Place global(uint64_t address, size_t bytes, uint8_t use);

  const Launch& launch_;
  Memory& memory_;
  Counts& counts_;
  RaceFinder races_;
  std::vector<char> parameters_;
  std::vector<Touched> regions_;
  std::vector<char> shared_;
  std::vector<Touches> shared_touches_;
};

}  // namespace stride0::stand_in
