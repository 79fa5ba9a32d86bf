// `stride0 run`: calls a function on .npy files.
#pragma once

#include "cli/arguments.h"

namespace stride0 {

void run_command(const Arguments& arguments);

}  // namespace stride0
