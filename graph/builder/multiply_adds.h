// Fuses products into the sums that take them, for users who ask for it. The graph decides which,
// so the bits still do not depend on the schedule, the strides or the target.
#pragma once

#include "graph/ir/graph.h"

namespace stride0 {

/// Each elementwise sum or difference of f32 or f64 tensors takes in one product among its
/// operands: the first, if both are. Reductions stay as they are.
Graph with_fused_multiply_adds(const Graph& graph);

}  // namespace stride0
