// Fuses a graph. Each node turns its operands' pieces (see pieces.h) into its own: arithmetic grows
// the expressions, data movement changes the views in them, and concatenations, updates and
// branches add pieces. Where that cannot be done, or would repeat costly work, an operand is stored
// first.
#pragma once

#include "program/program.h"

namespace stride0 {

/// Writes the program's instructions, stages, kernels and constants.
void fuse(const Graph& graph, FusionKnobs knobs, Program& program);

}  // namespace stride0
