// The host makes a copy for each index of a gather, unless they are evenly spaced. In a loop, a few
// are quicker as a look-up, which a routine can hold.
#pragma once

#include "graph/ir/graph.h"

namespace stride0 {

Graph with_small_gathers_as_look_ups(const Graph& graph);

}  // namespace stride0
