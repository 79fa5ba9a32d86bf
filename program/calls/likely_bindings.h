// Guesses how a function will be called: which unknowns are 1, and so expand, and which are short.
// Those without a binding are taken to be large.
#pragma once

#include "program/calls/unknowns.h"

namespace stride0 {

/// The likeliest first; the very first binds nothing. Some may be equal, or fail the checks.
std::vector<Bindings> likely_bindings(const Unknowns& unknowns);

}  // namespace stride0
