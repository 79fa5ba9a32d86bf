// `stride0 explain`: prints a function's checks, kernels and variants.
#pragma once

#include "cli/arguments.h"

namespace stride0 {

void explain_command(const Arguments& arguments);

}  // namespace stride0
