// A column is loaded element by element. Where nested loops look up the columns of a table that
// they never change, they are likely to come back to each, so it is transposed once.
#pragma once

#include "graph/ir/graph.h"

namespace stride0 {

/// The transposing is left in the loop, for code_motion.h to take out.
Graph with_columns_as_rows(const Graph& graph);

}  // namespace stride0
