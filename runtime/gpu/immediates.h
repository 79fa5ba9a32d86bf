// Integers from the shape program that kernels use as data, such as the extent in a mean.
#pragma once

#include "runtime/plan/planner.h"

namespace stride0::runtime {

/// Makes each operand that is one such integer an argument of its kernel. That saves a call the
/// memory for it, and the copy.
void pass_integers_as_arguments(Planner& planner);

}  // namespace stride0::runtime
