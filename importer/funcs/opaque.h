// Hides a value from Halide's analysis of bounds, until a lowering pass unwraps it. That analysis
// treats strict floats as fast math, so it would take x == x for true and drop a NaN; and on a
// chain of integer products its time is exponential.
#pragma once

#include <Halide.h>

namespace stride0 {

constexpr const char* opaque_intrinsic = "stride0_opaque";

inline Halide::Expr opaque(const Halide::Expr& value) {
  using Halide::Internal::Call;
  return Call::make(value.type(), opaque_intrinsic, {value}, Call::PureIntrinsic);
}

}  // namespace stride0
