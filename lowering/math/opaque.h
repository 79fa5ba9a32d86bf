// Hides a value from Halide's analysis of bounds, until a lowering pass unwraps it. That analysis
// treats strict floats as fast math, so it would take x == x for true and drop a NaN; and on a
// chain of integer products its time is exponential.
#pragma once

#include <Halide.h>

namespace stride0 {

/// A call of it stands for its last argument.
constexpr const char* opaque_intrinsic = "stride0_opaque";

inline Halide::Expr opaque(const Halide::Expr& value) {
  using Halide::Internal::Call;
  const auto call = [](Halide::Type type, const std::vector<Halide::Expr>& arguments) {
    return Call::make(type, opaque_intrinsic, arguments, Call::PureIntrinsic);
  };
  // The analysis looks into a pure call until an argument is unbounded, as a handle is.
  const Halide::Expr unbounded = call(Halide::Int(32), {call(Halide::Handle(), {}), 0});
  return call(value.type(), {unbounded, value});
}

}  // namespace stride0
