#include "runtime/error.h"

#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "runtime/abi/tables.h"

namespace stride0::runtime {
namespace {

thread_local char message[2048];

[[gnu::format(printf, 2, 0)]] void write_at(size_t start, const char* format, va_list arguments) {
  std::vsnprintf(message + start, sizeof message - start, format, arguments);
}

}  // namespace

Status fail(Status status, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_at(0, format, arguments);
  va_end(arguments);
  return status;
}

void append_to_error(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_at(std::strlen(message), format, arguments);
  va_end(arguments);
}

void append_to_error(std::span<const std::int64_t> values) {
  for (size_t i = 0; i < values.size() && i < sizeof message; ++i)
    append_to_error("%s%" PRId64, i == 0 ? "" : ", ", values[i]);
}

}  // namespace stride0::runtime

const char* stride0_last_error() { return stride0::runtime::message; }
