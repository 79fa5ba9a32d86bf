// Errands are the memory traffic that a kernel's loops carry out on the side: fetching what the
// next tile will read, and streaming out what the last one wrote. Spread evenly over the
// arithmetic, they keep the memory busy all the time, for any alignment and any schedule.
// generators/errand_code.cpp adds the code that runs them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace stride0::runtime {

/// What one errand moves.
constexpr std::int64_t errand_bytes = 256;
/// Where each output's buffer, or a fold's call, holds the address of the Errands, or null.
constexpr std::size_t errands_offset = 48;

struct StoreErrand {
  const char* from;
  char* to;  // the start of a cache line
};

/// Each turn of a loop takes its length in instructions from `credit`. While that is negative, the
/// code adds `interval` and counts one more as `taken`; it runs that errand if there is one.
struct ErrandQueue {
  std::int64_t credit = INT64_MAX;
  std::int64_t interval = 0;  // 0: not in use
  std::int64_t taken = 0;
  std::int64_t count = 0;
  const void* list = nullptr;

  /// Paces a new list so that it is done a little before as much work as the last one saw.
  void restart(const void* errands, std::int64_t new_count) {
    constexpr std::int64_t first_guess = 32;
    constexpr std::int64_t shortest = 4;
    const std::int64_t work = interval * taken - credit;
    interval = interval == 0
                   ? first_guess
                   : std::max((work - work / 8) / std::max<std::int64_t>(new_count, 1), shortest);
    credit = taken = 0;
    count = new_count;
    list = errands;
  }
};

struct Errands {
  ErrandQueue fetches;  // of addresses
  ErrandQueue stores;   // of StoreErrand

  /// What a kernel gets.
  Errands* if_any() { return fetches.count != 0 || stores.interval != 0 ? this : nullptr; }
};

}  // namespace stride0::runtime
