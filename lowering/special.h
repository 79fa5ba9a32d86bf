// Special functions that no C library has. They are rare, so they are computed plainly, in f64.
#pragma once

#include "lowering/real.h"

namespace stride0::math {

Real erf_inv(const Real& y);
Real digamma(const Real& x);
Real bessel_i1e(const Real& x);
Real zeta(const Real& s, const Real& q);
Real polygamma(const Real& n, const Real& x);

}  // namespace stride0::math
