// Calls like the user's, at which a winner must not lose.
#pragma once

#include "autotune/problems/problem.h"
#include "generators/executable.h"

namespace stride0 {

/// The problem's first call with several odd extents, with shorter rows, with fewer rows and with
/// more, as far as these have its pattern and size class. For a whole function they go beyond the
/// class.
/// Where enough of the `known` ones pose the problem too, it shares those.
std::vector<TrialCall> validation_shapes_for(const TuningProblem& problem,
                                             const Executable& executable,
                                             const std::vector<CallShapes>& known);

}  // namespace stride0
