// What the shipped cost model is fitted to: candidates that are drawn at random, since those that a
// search picks say little about the rest.
#pragma once

#include "autotune/problems/problem.h"

namespace stride0 {

/// Keeps the untuned choice, and draws the others from each family in turn.
void draw_candidates(TuningProblem& problem);

}  // namespace stride0
