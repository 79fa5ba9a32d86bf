// The gamma function's family and a Bessel function. All but lgamma are computed plainly, in f64.
#pragma once

#include "lowering/math/real.h"

namespace stride0::math {

Real lgamma(const Real& x);
Real digamma(const Real& x);
Real bessel_i1e(const Real& x);
Real zeta(const Real& s, const Real& q);
Real polygamma(const Real& n, const Real& x);

}  // namespace stride0::math
