// Lays out scratch memory, so that values which are never needed at once share their bytes.
#pragma once

#include "runtime/plan/planner.h"

namespace stride0::runtime {

/// Sets each intermediate value's place, and the plan's scratch_bytes.
void place_intermediates(Planner& planner);

/// The same for a region's local memory. Each thread gets a slot of that.
void place_locals(Planner& planner, Region& region);

}  // namespace stride0::runtime
