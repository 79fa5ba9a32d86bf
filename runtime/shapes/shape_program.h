// Interprets the shape program, which makes every check and describes every stage.
#pragma once

#include "runtime/plan/planner.h"

namespace stride0::runtime {

/// Gives the plan its steps, as loop nests.
void run_shape_program(Planner& planner);

}  // namespace stride0::runtime
