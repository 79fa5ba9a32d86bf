// Moves the nodes of loops to where they cost least.
#pragma once

#include "graph/ir/graph.h"

namespace stride0 {

/// Invariant work goes before its loop. An update waits until its result is needed, so that the
/// state's other readers come first, and it can be made in place.
Graph with_code_moved(Graph graph);

}  // namespace stride0
