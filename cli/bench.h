// `stride0 bench`: times calls of a function.
#pragma once

#include "cli/arguments.h"

namespace stride0 {

void bench_command(const Arguments& arguments);

}  // namespace stride0
