// Exports a sweep, to be run on a machine that has no compiler.
#pragma once

#include "autotune/problems/subjects.h"

namespace stride0 {

/// Writes the runner, the compiled candidates and what they are checked against. A problem with
/// more than `most_candidates` keeps those nearest to the families' own guesses.
/// Gives the number of problems.
size_t write_bundle(Subjects& subjects, const Path& folder, size_t most_candidates);

}  // namespace stride0
