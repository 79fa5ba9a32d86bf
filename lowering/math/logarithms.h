// Logarithms, and the powers and inverse hyperbolic functions that are made from them.
#pragma once

#include "lowering/math/real.h"

namespace stride0::math {

Real log(const Real& x);
Real log1p(const Real& x);
Real log2(const Real& x);
Real log10(const Real& x);
Real asinh(const Real& x);
Real acosh(const Real& x);
Real atanh(const Real& x);
Real cbrt(const Real& x);
Real pow(const Real& x, const Real& y);

/// With ten bits more than the type has, for a positive, finite x that `can_fuse`.
Sum precise_log(const Real& x);

}  // namespace stride0::math
