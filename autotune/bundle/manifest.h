// A bundle's list of problems, in a versioned text format.
#pragma once

#include "autotune/problems/problem.h"

namespace stride0 {

std::string write_manifest(const std::vector<TuningProblem>& problems);
std::vector<TuningProblem> read_manifest(const std::string& text);

}  // namespace stride0
