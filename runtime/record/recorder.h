// Counts the calls that a library gets, and adds them to a file of calls (docs/tuning.md).
#pragma once

#include <atomic>
#include <cstddef>

#include "runtime/abi/tables.h"

namespace stride0::runtime {

constexpr char calls_magic[] = "stride0-calls";
constexpr int calls_version = 1;
/// At either bound, the half of the calls that moved the fewest bytes is dropped.
constexpr size_t most_recorded_calls = 4096;
constexpr size_t most_recorded_text = 1 << 20;

extern std::atomic<bool> is_recording;

/// The call must have passed its checks.
[[gnu::cold]] void record_call(const stride0_function& function, const DLTensor* const* tensors);

}  // namespace stride0::runtime
