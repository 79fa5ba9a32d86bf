// Vectorised math. docs/numerics.md gives each function's measured error.
#pragma once

#include "lowering/real.h"

namespace stride0::math {

// Our own for f32 and f64.
Real exp(const Real& x);
Real expm1(const Real& x);
Real log(const Real& x);
Real log1p(const Real& x);
Real tanh(const Real& x);
Real logistic(const Real& x);

// Our own for f32; the C library's for f64.
Real sin(const Real& x);
Real cos(const Real& x);
Real erf(const Real& x);
Real erfc(const Real& x);
Real cbrt(const Real& x);
Real pow(const Real& x, const Real& y);
Real atan2(const Real& y, const Real& x);

}  // namespace stride0::math
