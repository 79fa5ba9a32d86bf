// Finds the regions (region.h) among a plan's steps.
#pragma once

#include "runtime/plan/planner.h"

namespace stride0::runtime {

/// Reorders the steps so that each region's are consecutive.
void form_regions(Planner& planner);

}  // namespace stride0::runtime
