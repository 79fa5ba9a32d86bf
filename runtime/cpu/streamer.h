// Writes results around the caches: a kernel fills one block while its transfers (transfers.h)
// empty the other.
#pragma once

#include <optional>

#include "runtime/abi/transfers.h"
#include "runtime/cpu/copy.h"
#include "runtime/workspace.h"

namespace stride0::runtime {

/// Owns one task's block memory.
class Streamer {
 public:
  explicit Streamer(TransferQueue& queue) : queue_(queue) {}
  ~Streamer() {
    if (lease_) finish();
  }
  Streamer(const Streamer&) = delete;
  Streamer& operator=(const Streamer&) = delete;

  /// All the memory, for work that does not go through the transfers.
  char* whole_memory();
  /// The half of it that nothing is waiting in.
  char* free_half();

  /// Ends the transfers of the last block, and starts the list for the free half.
  void turn();
  void add(char* target, const char* block, std::int64_t bytes);
  /// From a compact block, to a box whose rows are dense.
  void add(char* target, const char* block, const Box& box);
  void start();

 private:
  void drain();
  void finish();

  TransferQueue& queue_;
  std::optional<BlockLease> lease_;
  int half_ = 0;
  /// What is left of the latest stretch. It waits for the next, which may fill its cache line.
  StreamingStore rest_;
  std::int64_t rest_bytes_ = 0;
  std::int64_t count_ = 0;
  StreamingStore transfers_[BlockLease::bytes / 2 / transfer_bytes];
};

}  // namespace stride0::runtime
