// Calls to time a function with, and the values to check them against.
#pragma once

#include "autotune/problem.h"
#include "generators/build.h"

namespace stride0 {

/// For each likely pattern, a call in each size class that it can reach. Cached sizes come first.
std::vector<CallShapes> representative_calls(const Build& build);

/// Positions spread over every result, with both ends, and their right values.
std::vector<Sample> reference_samples(const Graph& graph, const stride0_function& function,
                                      const CallShapes& shapes);

}  // namespace stride0
