// Lists what the next tile or block will need from memory, as transfers (transfers.h).
#pragma once

#include "runtime/abi/transfers.h"
#include "runtime/plan/plan.h"

namespace stride0::runtime {

class Prefetcher {
 public:
  explicit Prefetcher(TransferQueue& queue) : queue_(queue) {}

  /// Follows an operand of a step, of which each turn takes a box with these extents. Those that
  /// stay in the cache, or that an earlier one brings in, are left out. `key` is the caller's.
  void follow(const Step& step, int number, const int64_t* extents, int key);

  /// Whether the boxes are too large to list, and so to keep in the cache.
  [[nodiscard]] bool is_full() const { return count_ == most_transfers; }

  /// Queues the boxes for the next turn. `address_of` takes a key to its operand's first element.
  template <typename AddressOf>
  void fetch(AddressOf address_of) {
    std::intptr_t* address = addresses_;
    for (Stream& stream : std::span(streams_, stream_count_)) {
      const auto now = reinterpret_cast<std::intptr_t>(address_of(stream.key));
      const std::intptr_t distance = now - stream.origin;
      stream.origin = now;
      for (const auto* const end = address + stream.transfers; address < end; ++address)
        *address += distance;
    }
    queue_.restart(addresses_, count_);
  }

 private:
  static constexpr int most_streams = 12;
  static constexpr int most_transfers = 1024;

  struct Stream {
    const Operand* operand;
    int key;
    int transfers;
    std::intptr_t origin;
  };
  [[nodiscard]] bool brings_in(const Operand& input) const;
  void list(const int64_t* extents, const int64_t* strides, int axis, int64_t first);

  TransferQueue& queue_;
  Stream streams_[most_streams];
  size_t stream_count_ = 0;
  std::intptr_t addresses_[most_transfers];
  int count_ = 0;
};

}  // namespace stride0::runtime
