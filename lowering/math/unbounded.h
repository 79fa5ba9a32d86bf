// f64 values with the exponent held apart, so that their products neither overflow nor underflow.
#pragma once

#include "lowering/math/real.h"

namespace stride0 {

/// `digits` times two to the `exponent`. A zero, an infinity or a NaN is its own `digits`.
struct Unbounded {
  Real digits;
  Real exponent;
};

Unbounded unbounded(const Real& value);
inline Unbounded operator-(const Unbounded& a) { return {-a.digits, a.exponent}; }
/// a * b + c * d, within two roundings of itself however much cancels.
Unbounded sum_of_products(const Unbounded& a, const Unbounded& b, const Unbounded& c,
                          const Unbounded& d);
/// Of two such sums.
Real operator/(const Unbounded& a, const Unbounded& b);

}  // namespace stride0
