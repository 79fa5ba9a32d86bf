// A position that follows from scalar arguments could be part of a plan. But a program that steps
// through a cache gives a new one in each call, so on a CPU kernels take it, as an offset.
#pragma once

#include "graph/ir/graph.h"

namespace stride0 {

/// None if the graph has no slice or update at such a position.
std::optional<Graph> with_positions_as_offsets(const Graph& graph);

}  // namespace stride0
