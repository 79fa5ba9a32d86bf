// dot_general, as a multiply and a sum.
#pragma once

#include "graph/builder/builder.h"

namespace stride0 {

struct DotOperand {
  Value value;
  Axes batching;
  Axes contracting;
};

/// Multiplies and adds in the operands' type, which must be the same.
Value dot(Builder& builder, const DotOperand& lhs, const DotOperand& rhs);

/// Tells the user if a product over these extents is one that a BLAS is made for.
void note_matrix_product(Builder& builder, const Values& lhs_free, const Values& rhs_free,
                         const Values& contracted);

}  // namespace stride0
