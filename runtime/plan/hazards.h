// A hazard is a read of memory that has been overwritten too early. It arises where a result
// overlaps an argument, or a value is updated where it lies.
#pragma once

#include "runtime/plan/planner.h"

namespace stride0::runtime {

/// Adds steps that save such inputs first, and drops the copies of memory onto itself.
void remove_hazards(Planner& planner);

}  // namespace stride0::runtime
