// Ops on integers and booleans.
#pragma once

#include "graph/ir/ops.h"
#include "lowering/math/number.h"

namespace stride0 {

Expr lower_integer_op(const Halide::Target& target, Op op, Element type, const Expr& a,
                      const Expr& b);

}  // namespace stride0
