// A module with symbolic shapes computes with its extents in a fixed type, often i32, where the
// program that it came from has exact integers. So a result that wraps around would be wrong.
#pragma once

#include "graph/builder/builder.h"

namespace stride0 {

/// If the value is signed arithmetic on extents, refuses the calls for which it overflows.
void require_exact_extents(Builder& builder, Value value);

}  // namespace stride0
