// Calls to time a function with, and the values to check them against.
#pragma once

#include "autotune/problems/problem.h"
#include "generators/build.h"
#include "program/calls/recorded_calls.h"

namespace stride0 {

/// What a whole call takes, roughly.
struct Effort {
  double bytes;  // of its tensors and intermediate values
  double ns;
};
/// None if the call is refused.
std::optional<Effort> effort_of(const stride0_function& function, const CallShapes& shapes);

/// For each likely pattern, a call in each size class that it can reach without the call as a whole
/// outgrowing that class. Cached sizes come first.
std::vector<CallShapes> representative_calls(const Build& build);
/// The same for only one pattern: that which takes the most time in the likeliest call.
std::vector<CallShapes> likeliest_calls(const Build& build);

/// Of recorded calls, heaviest first, the few that should get variants of their own.
std::vector<CallShapes> calls_to_build_for(const Program& program,
                                           const std::vector<RecordedCall>& recorded,
                                           const Target& target);

/// Positions spread over every result, with both ends, and their right values. A result that needs
/// long reductions or loops has fewer, or none.
std::vector<Sample> reference_samples(const Graph& graph, const stride0_function& function,
                                      const CallShapes& shapes);

}  // namespace stride0
