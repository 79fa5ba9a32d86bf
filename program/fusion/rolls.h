// Turns rolls into slices. A value that is rolled by a few positions gets *ghost cells*: a border
// that repeats its other end, of which each roll is a slice. Elementwise work between rolls is done
// on the ghost cells too, so only the first values wrap around, and all the rest is a stencil.
#pragma once

#include <optional>

#include "graph/ir/graph.h"

namespace stride0 {

/// None if the graph has no such roll. Its checks all stay.
std::optional<Graph> with_ghost_cells(const Graph& graph);

}  // namespace stride0
