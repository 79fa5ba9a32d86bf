// Decides how a step runs with its variant: on how many threads, in what tiles, and whether its
// results pass through blocks in the cache.
#pragma once

#include "runtime/plan.h"

namespace stride0::runtime {

// Each completes the step's tiling, or returns false if the variant cannot run the step in place.
bool launch_on_cpu(Step& step, int threads);
bool launch_on_device(Step& step);

}  // namespace stride0::runtime
