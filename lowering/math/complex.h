// Ops on complex numbers. Arithmetic is vectorised; the other functions call the runtime.
#pragma once

#include "graph/ir/ops.h"
#include "lowering/math/number.h"

namespace stride0 {

Number lower_complex_op(const Halide::Target& target, Op op, const Number& first,
                        const Number& second);

}  // namespace stride0
