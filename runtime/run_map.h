// Runs tiles of a map or a copy on the calling thread.
#pragma once

#include "runtime/kernel_call.h"

namespace stride0::runtime {

void run_map(const Step& step, const Addresses& addresses, int64_t first_tile, int64_t tiles);

}  // namespace stride0::runtime
