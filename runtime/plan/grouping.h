// Finds the groups (group.h) among a plan's steps.
#pragma once

#include "runtime/plan/planner.h"

namespace stride0::runtime {

/// Reorders the steps so that each group's are consecutive.
void form_groups(Planner& planner);

}  // namespace stride0::runtime
