// Elementwise ops that are exact combinations of those in ops.h.
#pragma once

#include "graph/builder.h"

namespace stride0 {

/// `direction` is EQ, NE, LT, LE, GT or GE.
Value compare(Builder& builder, std::string_view direction, Value a, Value b,
              bool total_order = false);
Value next_after(Builder& builder, Value from, Value toward);
Value reduce_precision(Builder& builder, Value value, int64_t exponent_bits, int64_t mantissa_bits);
Value copy_sign(Builder& builder, Value magnitude, Value sign);

}  // namespace stride0
