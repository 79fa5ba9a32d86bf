// Defines libFuzzer's entry point. A refusal is a good outcome; any other exception is a fault.
#pragma once

#include <cstdint>
#include <string>

#include "support/error.h"

namespace stride0 {
void fuzz_one(const std::string& input);
}

// NOLINTNEXTLINE(readability-identifier-naming,misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  try {
    stride0::fuzz_one({data, data + size});
  } catch (const std::exception& error) {
    if (stride0::exit_status(error) == 3) throw;
  }
  return 0;
}
