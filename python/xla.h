// One handler for XLA's foreign function interface on the CPU, which runs any library's function.
#pragma once

#include <string>

#include "runtime/abi/tables.h"

namespace stride0 {

struct XlaTarget {
  int (*call)(const stride0_options*, const DLTensor* const*);
  const char* (*last_error)();
};

/// A custom call names its function by `key`, since XLA may keep it for another process.
void add_xla_target(const std::string& key, XlaTarget target);

void* xla_handler();

}  // namespace stride0
