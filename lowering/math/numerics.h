// StableHLO's scalar ops as Halide expressions.
#pragma once

#include "graph/ir/ops.h"
#include "lowering/math/number.h"

namespace stride0 {

/// `type` is the last operand's.
Number lower_op(const Halide::Target& target, Op op, Element type, Element result,
                const std::vector<Number>& operands);

}  // namespace stride0
