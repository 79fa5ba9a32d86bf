// Makes each outermost loop a routine (graph/ir/routine.h), with the small stages next to it.
#pragma once

#include "program/fusion/drafts.h"

namespace stride0 {

/// Outside a loop, a stage of up to this many elements joins a routine, and so needs no kernel.
constexpr int64_t few_elements = 256;

/// Only the stages that may be large stay, as the segments of their routine. A GPU's routine cannot
/// ask the host for those. So there all stages stay, for the calls in which any is large.
void form_routines(std::vector<Draft>& drafts, Program& program, Assembler& code,
                   Expressions& expressions);

}  // namespace stride0
