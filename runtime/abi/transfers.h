// Transfers are the memory traffic that a kernel's loops carry out on the side: fetching what the
// next tile will read, and streaming out what the last one wrote. Spread evenly over the
// arithmetic, they keep the memory busy all the time, for any alignment and any schedule.
// generators/transfer_code.cpp adds the code that runs them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace stride0::runtime {

/// What one transfer moves.
constexpr std::int64_t transfer_bytes = 256;

struct StreamingStore {
  const char* from;
  char* to;  // the start of a cache line
};

/// Each iteration of a loop takes its length in instructions from `credit`. While that is negative,
/// the code adds `interval` and counts one more as `taken`; it runs that transfer if there is one.
struct TransferQueue {
  std::int64_t credit = INT64_MAX;
  std::int64_t interval = 0;  // 0: not in use
  std::int64_t taken = 0;
  std::int64_t count = 0;
  const void* list = nullptr;

  /// Paces a new list so that it is done a little before as much work as the last one saw.
  void restart(const void* transfers, std::int64_t new_count) {
    constexpr std::int64_t first_guess = 32;
    constexpr std::int64_t shortest = 4;
    const std::int64_t work = interval * taken - credit;
    interval = interval == 0
                   ? first_guess
                   : std::max((work - work / 8) / std::max<std::int64_t>(new_count, 1), shortest);
    credit = taken = 0;
    count = new_count;
    list = transfers;
  }
};

struct Transfers {
  TransferQueue fetches;  // of addresses
  TransferQueue stores;   // of StreamingStore

  /// What a kernel gets.
  Transfers* if_any() { return fetches.count != 0 || stores.interval != 0 ? this : nullptr; }
};

}  // namespace stride0::runtime
