// Puts a shape program in the order in which it runs. Checks come first. A view may plan a copy, so
// it comes just before the first stage that needs it.
#pragma once

#include "program/program.h"

namespace stride0 {

/// Drops the instructions that nothing needs. Those before `defined_before[n]` stay before stage n,
/// so that none moves into a loop.
void order_instructions(Program& program, const std::vector<Register>& defined_before);

}  // namespace stride0
