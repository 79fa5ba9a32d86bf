// The compiler's limits. docs/commands.md lists them for users.
#pragma once

#include <cstdint>

namespace stride0::limits {

constexpr std::int64_t module_bytes = 512 << 20;
constexpr int nesting = 256;  // of brackets in the text, and of calls and regions
constexpr int ops = 200'000;  // after inlining
constexpr int rank = 64;
constexpr std::int64_t constant_bytes = 256 << 20;
constexpr std::int64_t tensor_bytes = std::int64_t{16} << 30;  // that the tools themselves allocate

}  // namespace stride0::limits
