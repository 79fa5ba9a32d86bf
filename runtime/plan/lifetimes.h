// Lays out scratch memory, so that values which are never needed at once share their bytes.
#pragma once

#include "runtime/plan/planner.h"

namespace stride0::runtime {

/// Sets each intermediate value's place, and the plan's scratch_bytes.
void place_intermediates(Planner& planner);

/// The same for a group's local memory. Gives the bytes that one task needs.
int64_t place_locals(Planner& planner, const Group& group);

}  // namespace stride0::runtime
