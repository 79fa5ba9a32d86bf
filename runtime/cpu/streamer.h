// Writes results around the caches: a kernel fills one block while its errands (errands.h) empty
// the other.
#pragma once

#include <optional>

#include "runtime/abi/errands.h"
#include "runtime/cpu/copy.h"
#include "runtime/workspace.h"

namespace stride0::runtime {

/// Owns one task's block memory.
class Streamer {
 public:
  explicit Streamer(ErrandQueue& queue) : queue_(queue) {}
  ~Streamer() {
    if (lease_) finish();
  }
  Streamer(const Streamer&) = delete;
  Streamer& operator=(const Streamer&) = delete;

  /// All the memory, for work that does not go through the errands.
  char* whole_memory();
  /// The half of it that nothing is waiting in.
  char* free_half();

  /// Ends the errands of the last block, and starts the list for the free half.
  void turn();
  void add(char* target, const char* block, std::int64_t bytes);
  /// From a compact block, to a box whose rows are dense.
  void add(char* target, const char* block, const Box& box);
  void start();

 private:
  void drain();
  void finish();

  ErrandQueue& queue_;
  std::optional<BlockLease> lease_;
  int half_ = 0;
  /// What is left of the latest stretch. It waits for the next, which may fill its cache line.
  StoreErrand rest_;
  std::int64_t rest_bytes_ = 0;
  std::int64_t count_ = 0;
  StoreErrand errands_[BlockLease::bytes / 2 / errand_bytes];
};

}  // namespace stride0::runtime
