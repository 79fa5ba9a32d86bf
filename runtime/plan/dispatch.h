// Picks the variant that runs a step.
#pragma once

#include "runtime/plan/planner.h"

namespace stride0::runtime {

/// Whether `variant` gives right results for the nest, and is meant for its pattern. Without
/// `tensors`, they are taken to be aligned.
bool suits(const stride0_variant& variant, const Step& step, const DLTensor* const* tensors);

/// Takes the first variant that suits, and cuts the nest of a map into tiles and tasks for it.
void choose_launch(Planner& planner, Step& step, int threads);

}  // namespace stride0::runtime
