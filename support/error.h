// Errors that the user can mend. Any other exception is a fault of ours.
#pragma once

#include <stdexcept>

#include "support/text.h"

namespace stride0 {

/// The input is refused: exit status 1.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The command line is wrong: exit status 2.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline int exit_status(const std::exception& error) {
  if (dynamic_cast<const InputError*>(&error) != nullptr) return 1;
  return dynamic_cast<const UsageError*>(&error) != nullptr ? 2 : 3;
}

template <typename... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw InputError(str(parts...));
}

}  // namespace stride0
