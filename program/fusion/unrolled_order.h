// The arithmetic of reductions, as expressions.
#pragma once

#include "program/fusion/expressions.h"

namespace stride0 {

/// At most 32 items, in the order that a kernel would combine them. `row` of them lie along the
/// reduced axes that end the operand; it is 0 if the last axis is kept.
Expression combine_in_order(Expressions& expressions, Op op, std::vector<Expression> items,
                            int64_t row);

/// A float as a signed integer, such that the integers' minimum or maximum (`op`) is the floats'.
Expression to_key(Expressions& expressions, Op op, Expression value);
Expression from_key(Expressions& expressions, Op op, Element type, Expression key);

}  // namespace stride0
