// The error function, its complement and its inverse.
#pragma once

#include "lowering/math/real.h"

namespace stride0::math {

Real erf(const Real& x);
Real erfc(const Real& x);
Real erf_inv(const Real& x);

}  // namespace stride0::math
