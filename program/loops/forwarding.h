// The runtime's reductions and scatters take no look-ups, so those are stored for them. A routine's
// do, which saves each iteration the wait for that memory.
#pragma once

#include "program/fusion/drafts.h"

namespace stride0 {

/// In loops, joins such a map to its only reader, which keeps both as its parts.
void forward_look_ups(std::vector<Draft>& drafts, Assembler& code, Expressions& expressions);

}  // namespace stride0
