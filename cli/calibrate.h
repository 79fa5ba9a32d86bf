// The command that measures a processor's settings.
#pragma once

#include "cli/arguments.h"

namespace stride0 {

void calibrate_command(const Arguments& arguments);

}  // namespace stride0
