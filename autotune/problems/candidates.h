// The schedules that are worth trying for a kernel's problem.
#pragma once

#include "autotune/problems/problem.h"
#include "generators/executable.h"

namespace stride0 {

/// With its traits. The untuned choice is what the build has for the first call. `functions` are
/// those that the problem's calls name.
void add_candidates(TuningProblem& tuning, std::span<const std::unique_ptr<Executable>> functions,
                    const Target& target, int threads);

}  // namespace stride0
