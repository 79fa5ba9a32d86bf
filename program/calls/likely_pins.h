// Guesses how a function will be called: which unknowns are 1, and so expand, and which are short.
// Those without a pin are taken to be large.
#pragma once

#include "program/calls/unknowns.h"

namespace stride0 {

/// The likeliest first; the very first pins nothing. Some may be equal, or fail the checks.
std::vector<Pins> likely_pins(const Unknowns& unknowns);

}  // namespace stride0
