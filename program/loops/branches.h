// A branch on data comes as both sides, and a Select for each result. Where that would waste work,
// each side becomes a loop of at most one iteration, which updates its results where they lie.
#pragma once

#include "graph/ir/graph.h"

namespace stride0 {

Graph with_one_side_of_branches(Graph graph);

}  // namespace stride0
