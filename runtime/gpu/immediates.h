// Single values from the host, such as a learning rate or the extent in a mean, go within a
// kernel's call. That saves the memory for them, and the copy.
#pragma once

#include "runtime/plan/planner.h"

namespace stride0::runtime {

/// Makes the inputs of each step with one element expand, so that its variant will take them so.
void expand_lone_elements(const Plan& plan);
/// As far as the variants allow, if the plan has any.
void pass_by_value(Planner& planner);

}  // namespace stride0::runtime
