// The exponential, and the functions that are made from it.
#pragma once

#include "lowering/math/real.h"

namespace stride0::math {

Real exp(const Real& x);
Real expm1(const Real& x);
Real sinh(const Real& x);
Real cosh(const Real& x);
Real tanh(const Real& x);
Real logistic(const Real& x);

/// For an f64 within about 700 of zero, to f32's accuracy.
Real exp_for_single(const Real& x);
/// For an f32 that is then rounded to f16, and so gives the bits of `exp`.
Real exp_for_half(const Real& x);

/// A value as `digits` times a power of two, which may itself be out of range.
struct Scaled {
  Sum digits;
  Expr exponent;  // plus twice the bias, in the low bits

  [[nodiscard]] Real scale(const Real& value) const;
};
/// Within a quarter of a unit in the last place.
Scaled precise_exp(const Sum& x);

}  // namespace stride0::math
