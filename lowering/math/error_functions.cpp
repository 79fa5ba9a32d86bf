#include "lowering/math/error_functions.h"

#include <numbers>

#include "lowering/math/coefficients.h"
#include "lowering/math/exponentials.h"
#include "lowering/math/logarithms.h"

namespace stride0::math {
namespace {

// All of these take a magnitude.

/// The fourth root of erfc falls so gently that a short polynomial fits it. A NaN passes the limit.
Real single_erf(const Real& given) {
  constexpr double edge = 0.875;
  const Real x = choose(given > 4, 4, given);
  const Real near_zero = multiply_add(x, polynomial(x * x, coefficients::erf_near_zero), x);
  const Real fourth_root = polynomial(x - edge, coefficients::erf_tail);
  const Real root = fourth_root * fourth_root;
  return choose(x < edge, near_zero, multiply_add(-root, root, 1));
}

Real double_erf(const Real& given) {
  const Real x = at_most(given, 6);
  const Real near_zero = multiply_add(x, polynomial(x * x, coefficients::erf_double_near_zero), x);
  return choose(x < 1, near_zero, 1 - exp(polynomial(x - 1, coefficients::erf_double_tail)));
}

Real single_erfc(const Real& given) {
  const Real x = at_most(given, 10.5).finite_to_double();
  const Real t = 2 / (x + 2);
  return (exp_for_single(-(x * x)) * t * polynomial(t, coefficients::erfc_single))
      .finite_to_single();
}

Real double_erfc(const Real& given) {
  const Real x = at_most(given, 28);
  const Scaled bell = precise_exp(exact_product(-x, x));
  const auto& [head, tail] = bell.digits;
  const Real series = polynomial((x - 4) / (x + 4), coefficients::erfc_double);
  const Real rest = fused(head + tail, series, tail);
  // The division by 1 + 2x is corrected by its remainder.
  const Real inverse = 1 / multiply_add(x, 2, 1);
  const Real guess = (head + rest) * inverse;
  const Real remainder = fused(guess * -2, x, head - guess) + rest;
  const Real near_zero = fused(-x, polynomial(x * x, coefficients::erf_double_near_zero), 1 - x);
  return choose(x < 0.5, near_zero, bell.scale(fused(remainder, inverse, guess)));
}

Real single_erf_inv(const Real& y) {
  const Real w = -log(fused(-y, y, 1));
  const Real tails = polynomial(square_root(w) - 3, coefficients::erf_inv_tails);
  return y * choose_rarely(w > 5, tails, polynomial(w - 2.5, coefficients::erf_inv_middle));
}

Real double_erf_inv(const Real& y) {
  // Winitzki's estimate, then Halley's method.
  constexpr double a = 0.147;
  const Real logarithm = log1p(-(y * y));
  const Real t = logarithm * 0.5 + 2 / (std::numbers::pi * a);
  Real x = choose(y < 0.01, y * (0.5 / std::numbers::inv_sqrtpi),
                  square_root(square_root(t * t - logarithm / a) - t));
  for (int step = 0; step < 3; ++step) {
    const Real error =
        choose(y < 0.5, library_call("erf", {x}) - y, (1 - y) - library_call("erfc", {x}));
    const Real newton = error * exp(x * x) * (0.5 / std::numbers::inv_sqrtpi);
    x = x - newton / (x * newton + 1);
  }
  return x;
}

}  // namespace

Real erf(const Real& x) {
  if (!x.is_double()) return with_sign(single_erf(magnitude(x)), x);
  return choose(is_nan(x), x, with_sign(double_erf(magnitude(x)), x));
}

Real erfc(const Real& x) {
  if (!can_fuse(x)) return library_call("erfc", {x});
  const Real value = (x.is_double() ? double_erfc : single_erfc)(magnitude(x));
  return choose(is_nan(x), x, choose(x < 0, 2 - value, value));
}

Real erf_inv(const Real& x) {
  const Real y = magnitude(x);
  const Real value = (x.is_double() ? double_erf_inv : single_erf_inv)(y);
  return with_sign(choose(y < 1, value, choose(equals(y, 1), INFINITY, y.constant(NAN))), x);
}

}  // namespace stride0::math
