#include "lowering/math/special.h"

#include <numbers>

#include "lowering/math/coefficients.h"
#include "lowering/math/exponentials.h"
#include "lowering/math/logarithms.h"
#include "lowering/math/trigonometry.h"

namespace stride0::math {
namespace {

using std::numbers::pi;

// B(2), B(4), ...
constexpr double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

Expr is_integer(const Real& x) { return equals(round_down(x), x); }

}  // namespace

Real lgamma(const Real& x) {
  if (!can_fuse(x)) return library_call("lgamma", {x});
  // A small x is a whole number of steps from 2 + t, and each step has a factor.
  constexpr int least_large = 8;
  const Expr is_large = x > least_large;
  const Real small = at_most(x, least_large);
  const Real whole = (small + rounder(x)) - rounder(x);
  const Real t = small - whole;
  Real product = choose(whole < 1, fused(t, t, t), choose(whole < 2, small, x.constant(1)));
  for (int step = 2; step < least_large; ++step)
    product = choose(whole > step, product * (t + step), product);
  const Sum logarithm = precise_log(choose(is_large, x, product));

  const Coefficients fit = by_type(x, coefficients::lgamma_single, coefficients::lgamma_double);
  const Split slope = split(1 - std::numbers::egamma_v<long double>, x.mantissa());
  const Real sign = choose(whole < 2, -1.0, x.constant(1));
  const Real curve = t * multiply_add(t, polynomial(t, fit), slope.tail);
  const Real stepped =
      fused(t, slope.head, sign * logarithm.head) + fused(sign, logarithm.tail, curve);

  const Real inverse = 1 / x;
  const Real series = polynomial(
      inverse * inverse, by_type(x, coefficients::stirling_single, coefficients::stirling_double));
  const Real rest = fused(x, logarithm.tail, fused(inverse, series, (std::log(2 * pi) - 1) / 2));
  const Real stirling = fused(x - 0.5, logarithm.head - 1, rest);
  return choose_rarely(!(x > 0 && x < INFINITY), library_call("lgamma", {x}),
                       choose(is_large, stirling, stepped));
}

Real digamma(const Real& argument) {
  const Real given = argument.to_double();
  const Expr reflected = given < 0;
  const Real x = choose(reflected, 1 - given, given);
  constexpr int shift = 10;
  Real sum = x.constant(0);
  for (int k = shift - 1; k >= 0; --k) sum = sum + 1 / (x + k);
  const Real far = x + shift;
  const Real z = 1 / (far * far);
  std::vector<double> series;
  for (const double number : bernoulli)
    series.push_back(number / static_cast<double>(2 * series.size() + 2));
  Real value = log(far) - ((0.5 / far + z * polynomial(z, series)) + sum);
  value = choose(reflected, value - pi / tan((given - round_to_even(given)) * pi), value);
  return choose(given <= 0 && is_integer(given), NAN, value).to_type_of(argument);
}

Real bessel_i1e(const Real& argument) {
  const Real x = magnitude(argument).to_double();
  constexpr double border = 20;
  std::vector<double> power_series = {0.5};
  for (int k = 1; k < 38; ++k) power_series.push_back(power_series.back() / (4.0 * k * (k + 1)));
  std::vector<double> asymptotic = {1};
  for (int k = 1; k < 24; ++k)
    asymptotic.push_back(asymptotic.back() * ((2.0 * k - 1) * (2 * k - 1) - 4) / (8 * k));
  const Real low = at_most(x, border);
  const Real high = at_least(x, border);
  const Real value =
      choose(x < border, low * polynomial(low * low, power_series) * exp(-low),
             polynomial(1 / high, asymptotic) / (square_root(high) * std::sqrt(2 * pi)));
  return choose(is_nan(argument), argument, with_sign(value.to_type_of(argument), argument));
}

Real zeta(const Real& exponent, const Real& offset) {
  // Euler and Maclaurin's formula.
  const Real s = exponent.to_double();
  const Real q = offset.to_double();
  constexpr int terms = 24;
  const Real far = q + terms;
  const Real last = library_call("pow", {far, -s});
  Real factor = s / (far * 2);
  Real correction = far / (s - 1) + 0.5;
  for (int k = 1; k <= std::ssize(bernoulli); ++k) {
    correction = correction + factor * bernoulli[k - 1];
    factor = factor * (s + (2 * k - 1)) * (s + 2 * k) / (far * far * ((2 * k + 1) * (2 * k + 2)));
  }
  Real sum = choose(equals(last, 0), 0.0, last * correction);
  for (int k = terms - 1; k >= 0; --k) sum = sum + library_call("pow", {q + k, -s});
  sum =
      choose(q <= 0 && is_integer(q), choose(is_integer(s * 0.5), INFINITY, s.constant(NAN)), sum);
  return choose(equals(s, 1), INFINITY, choose(!(s > 1) || (q <= 0 && !is_integer(s)), NAN, sum))
      .to_type_of(offset);
}

Real polygamma(const Real& order, const Real& argument) {
  const Real n = order.to_double();
  const Real x = argument.to_double();
  const Real size = library_call("tgamma", {n + 1}) * zeta(n + 1, x);
  const Real value = choose(equals(n, 0), digamma(x), choose(is_integer(n * 0.5), -size, size));
  return choose(n >= 0 && is_integer(n), value, n.constant(NAN)).to_type_of(argument);
}

}  // namespace stride0::math
