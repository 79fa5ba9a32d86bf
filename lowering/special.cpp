#include "lowering/special.h"

#include <numbers>

#include "lowering/math.h"

namespace stride0::math {
namespace {

using std::numbers::pi;

// B(2), B(4), ...
constexpr double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

Expr is_integer(const Real& x) { return equals(round_down(x), x); }

}  // namespace

Real erf_inv(const Real& argument) {
  const Real y = magnitude(argument).to_double();
  // Winitzki's estimate, then Halley's method.
  constexpr double a = 0.147;
  const Real logarithm = log1p(-(y * y));
  const Real t = logarithm * 0.5 + 2 / (pi * a);
  Real x = choose(y < 0.01, y * (0.5 / std::numbers::inv_sqrtpi),
                  square_root(square_root(t * t - logarithm / a) - t));
  for (int step = 0; step < (argument.is_double() ? 3 : 2); ++step) {
    const Real error =
        choose(y < 0.5, library_call("erf", {x}) - y, (1 - y) - library_call("erfc", {x}));
    const Real newton = error * exp(x * x) * (0.5 / std::numbers::inv_sqrtpi);
    x = x - newton / (x * newton + 1);
  }
  x = choose(y < 1, x, choose(equals(y, 1), INFINITY, y.constant(NAN)));
  return with_sign(x.to_type_of(argument), argument);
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
  value = choose(reflected, value - pi / library_call("tan", {(given - round_to_even(given)) * pi}),
                 value);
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
