// The calling thread's last error message.
#pragma once

#include <cstdint>
#include <span>

namespace stride0::runtime {

/// What a call returns. Generated headers repeat these numbers.
enum Status : std::uint8_t {
  Done = 0,
  Refused = 1,
  OutOfMemory = 2,
  DeviceFailed = 3,
  Cancelled = 4
};

[[gnu::format(printf, 2, 3)]] Status fail(Status status, const char* format, ...);
[[gnu::format(printf, 1, 2)]] void append_to_error(const char* format, ...);
void append_to_error(std::span<const std::int64_t> values);

}  // namespace stride0::runtime
