// Makes the kernels for the chains (runtime/gpu/chain.h) that a GPU's planner finds.
#pragma once

#include "program/calls/call_shapes.h"
#include "program/program.h"

namespace stride0 {

/// Made-up calls whose reductions are short, and too long for one team of threads. The usual probes
/// lie between. There are none unless the program has a fold.
std::vector<CallShapes> calls_of_other_lengths(const Program& program);

/// Adds kernels for the chains in the likeliest calls, and in `given`.
void add_chains(Program& program, std::vector<CallShapes> given);

}  // namespace stride0
