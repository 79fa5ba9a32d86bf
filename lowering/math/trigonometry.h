// The circular functions and their inverses.
#pragma once

#include "lowering/math/real.h"

namespace stride0::math {

Real sin(const Real& x);
Real cos(const Real& x);
Real tan(const Real& x);
Real asin(const Real& x);
Real acos(const Real& x);
Real atan2(const Real& y, const Real& x);

}  // namespace stride0::math
