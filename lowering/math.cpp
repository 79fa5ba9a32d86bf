#include "lowering/math.h"

#include <bit>
#include <numbers>

#include "lowering/coefficients.h"

namespace stride0::math {
namespace {

using std::numbers::pi;
using Coefficients = std::span<const double>;

/// A constant as a short head, whose small multiples are exact, and the rest.
struct Split {
  double head;
  double tail;
  Split(long double value, int bits)
      : head(static_cast<double>(std::ldexp(std::floor(std::ldexp(value, bits)), -bits))),
        tail(static_cast<double>(value - head)) {}
};

Split ln2_for(const Real& x) { return {std::numbers::ln2_v<long double>, x.is_double() ? 40 : 15}; }

/// Adding this rounds to an integer, and leaves it in the low bits.
double rounder(const Real& x) { return std::ldexp(1.5, x.mantissa()); }

/// The power of two whose exponent field is in the low bits of `integer`.
Real with_exponent(const Real& like, const Expr& integer) {
  return like.from_bits(integer << like.word(like.mantissa()));
}

/// x = n ln 2 + r.
struct Reduced {
  Expr n;  // plus the offset, in the low bits
  Real expm1_r;
};

Reduced reduce(const Real& x, Coefficients fit, int offset) {
  const Real shifted = multiply_add(x, std::numbers::log2e, rounder(x) + offset);
  const Real n = shifted - (rounder(x) + offset);
  const Split ln2 = ln2_for(x);
  const Real r = multiply_add(n, -ln2.head, x) - n * ln2.tail;
  return {shifted.bits(), multiply_add(r * r, polynomial(r, fit), r)};
}

Coefficients exp_fit(const Real& x) {
  return x.is_double() ? Coefficients(coefficients::exp_double) : coefficients::exp_single;
}

/// For an f64 within about 700 of zero, to f32's accuracy.
Real exp_for_single(const Real& x) {
  const Reduced reduced = reduce(x, coefficients::exp_single, x.bias());
  return (reduced.expm1_r + 1) * with_exponent(x, reduced.n);
}

/// For a positive, normal, finite x, whose exponent is `extra` too low.
Real log_of_normal(const Real& x, Coefficients fit,
                   const std::optional<Real>& extra = std::nullopt) {
  // Splits x into 2^n m, with m between the square roots of 1/2 and 2.
  const Expr lowest = x.constant(std::numbers::sqrt2 / 2).bits();
  const Expr moved = x.bits() + (x.constant(1).bits() - lowest);
  const Real f = x.from_bits((moved & x.word((1ULL << x.mantissa()) - 1)) + lowest) - 1;
  const double integral = std::ldexp(1.0, x.mantissa());
  Real n = x.from_bits((moved >> x.word(x.mantissa())) | x.constant(integral).bits()) -
           (integral + x.bias());
  if (extra) n = n + *extra;
  const Real s = f / (f + 2);
  const Real z = s * s;
  const Real log_m = f - s * (f - z * polynomial(z, fit));
  const Split ln2 = ln2_for(x);
  return multiply_add(n, ln2.tail, log_m) + n * ln2.head;
}

/// sin(x + shift pi), for a shift of 0 or 1/2.
Real sine(const Real& x, double shift, const char* library_name) {
  if (x.is_double()) return library_call(library_name, {x});
  const Real size = magnitude(x).finite_to_double();
  const Real shifted =
      (shift == 0 ? size * std::numbers::inv_pi : multiply_add(size, std::numbers::inv_pi, shift)) +
      rounder(size);
  const Real n = (shifted - rounder(size)) - shift;
  // Two parts of pi reduce any f32 below 2^20 to full accuracy.
  constexpr double pi_head = 0x1.921fb544p+1;
  constexpr double pi_tail = 0x1.0b4611a626331p-33;
  const Real r = ((size - n * pi_head) - n * pi_tail).finite_to_single();
  const Real z = r * r;
  const Real value = multiply_add(r * z, polynomial(z, coefficients::sine), r);
  Expr flip = Halide::cast<std::uint32_t>(shifted.bits()) << x.word(31);
  if (shift == 0) flip = flip ^ x.sign_bit();
  return choose_rarely(!(magnitude(x) < 0x1p20), library_call(library_name, {x}),
                       x.from_bits(value.bits() ^ flip));
}

}  // namespace

Real exp(const Real& x) {
  // At the lower limit both scales are 0. So a masked score, far below it, gives its 0 without an
  // underflow, which is slow on some processors. A NaN passes both limits.
  const double lowest = -2 * x.bias() * std::numbers::ln2;
  const double highest = x.is_double() ? 750 : 105;
  const Real below = choose(x > highest, highest, x);
  const Reduced reduced = reduce(choose(below < lowest, lowest, below), exp_fit(x), 2 * x.bias());
  // In two steps, so that subnormal and huge results come out right. The rounder's bits are even,
  // and drop out when shifted into the exponent.
  const Expr half = reduced.n >> x.word(1);
  const Real scale = with_exponent(x, half);
  // Halide would factor the scale out, and then add 1 too early.
  return multiply_add(reduced.expm1_r, scale, scale.with(opaque(scale.expr()))) *
         with_exponent(x, reduced.n - half);
}

Real expm1(const Real& x) {
  const Reduced reduced =
      reduce(at_least(at_most(x, x.is_double() ? 710 : 89), -40), exp_fit(x), x.bias() - 1);
  const Real half_scale = with_exponent(x, reduced.n);
  const Real value = multiply_add(half_scale, reduced.expm1_r, half_scale - 0.5) * 2;
  return choose(magnitude(x) >= 0x1p-60, value, x);
}

Real log(const Real& x) {
  const Expr subnormal = x < std::ldexp(1.0, 1 - x.bias());
  const Real value = log_of_normal(
      choose(subnormal, x * 0x1p60, x),
      x.is_double() ? Coefficients(coefficients::log_double) : coefficients::log_single,
      choose(subnormal, -60.0, x.constant(0)));
  return choose(x > 0, choose(x < INFINITY, value, x),
                choose(equals(x, 0), -INFINITY, x.constant(NAN)));
}

Real log1p(const Real& x) {
  const Real sum = x + 1;
  const Real lost = (x - (sum - 1)) / sum;
  const Real value = log_of_normal(sum, x.is_double() ? Coefficients(coefficients::log_double)
                                                      : coefficients::log_single) +
                     lost;
  return choose(x > -1, choose(x < INFINITY && !equals(x, 0), value, x),
                choose(equals(x, -1), -INFINITY, x.constant(NAN)));
}

Real tanh(const Real& x) {
  // x = n ln(2) / 2 + r, and the first part's tanh is (2^n - 1) / (2^n + 1). The curve flattens
  // faster than the reduction loses digits, so one constant does.
  const double limit = x.is_double() ? 20 : 10;
  const Real bounded = at_least(at_most(x, limit), -limit);
  const double biased = rounder(x) + x.bias();
  const Real shifted = multiply_add(bounded, 2 * std::numbers::log2e, biased);
  const Real r = multiply_add(shifted - biased, -std::numbers::ln2 / 2, bounded);
  const Real z = r * r;
  const Coefficients fit =
      x.is_double() ? Coefficients(coefficients::tanh_double) : coefficients::tanh_single;
  const Real tanh_r = multiply_add(r * z, polynomial(z, fit), r);
  const Real scale = with_exponent(x, shifted.bits());
  const Real below = scale - 1;
  const Real above = scale + 1;
  return choose(magnitude(x) >= 0x1p-30,
                multiply_add(above, tanh_r, below) / multiply_add(below, tanh_r, above), x);
}

Real logistic(const Real& x) {
  const Real small = exp(-magnitude(x));
  return choose(x >= 0, 1.0, small) / (small + 1);
}

Real sin(const Real& x) { return sine(x, 0, "sin"); }
Real cos(const Real& x) { return sine(x, 0.5, "cos"); }

Real erf(const Real& x) {
  if (x.is_double()) return library_call("erf", {x});
  const Real size = at_most(magnitude(x), 4);
  const Real near_zero =
      multiply_add(size, polynomial(size * size, coefficients::erf_near_zero), size);
  const Real tail = 1 - at_least(polynomial(size - 2.5, coefficients::erf_tail), 0);
  return choose(is_nan(x), x, with_sign(choose(size < 1, near_zero, tail), x));
}

Real erfc(const Real& x) {
  if (x.is_double()) return library_call("erfc", {x});
  const Real size = at_most(magnitude(x), 10.5).finite_to_double();
  const Real t = 2 / (size + 2);
  const Real value = (exp_for_single(-(size * size)) * t * polynomial(t, coefficients::erfc_scaled))
                         .finite_to_single();
  return choose(is_nan(x), x, choose(x < 0, 2 - value, value));
}

Real cbrt(const Real& x) {
  if (x.is_double()) return library_call("cbrt", {x});
  const Real size = magnitude(x);
  const Real root =
      exp_for_single(log_of_normal(size.finite_to_double(), coefficients::log_single) * (1.0 / 3))
          .finite_to_single();
  return choose(size > 0 && size < INFINITY, with_sign(root, x), x);
}

Real pow(const Real& x, const Real& y) {
  if (y.known() == 1) return x;
  if (y.known() == 2) return x * x;
  if (x.is_double()) return library_call("pow", {x, y});
  const Real size = magnitude(x);
  Real logarithm = log_of_normal(size.finite_to_double(), coefficients::log_for_power);
  logarithm = choose(equals(size, 0), -INFINITY,
                     choose(size < INFINITY, logarithm, logarithm.constant(INFINITY)));
  const Real value =
      exp_for_single(at_least(at_most(y.to_double() * logarithm, 110), -110)).to_single();

  const Expr whole = equals(round_down(y), y);
  const Expr odd = whole && !equals(round_down(y * 0.5), y * 0.5);
  const Expr undefined = is_nan(x) || is_nan(y) || (x < 0 && size < INFINITY && !whole);
  const Expr one =
      equals(y, 0) || equals(x, 1) || (equals(size, 1) && equals(magnitude(y), INFINITY));
  return choose(one, 1.0, choose(undefined, NAN, choose(odd, with_sign(value, x), value)));
}

Real atan2(const Real& y, const Real& x) {
  if (x.is_double()) return library_call("atan2", {y, x});
  const Real across = magnitude(x);
  const Real up = magnitude(y);
  const Expr steep = up > across;
  // Equal sizes need no division, which covers two zeros and two infinities.
  const Expr level = equals(up, across);
  const Real low =
      choose(level, choose(equals(up, 0), 0.0, x.constant(1)), choose(steep, across, up));
  const Real q = low.finite_to_double() / choose(level, 1.0, choose(steep, up, across)).to_double();
  Real angle = q * polynomial(q * q, coefficients::arctangent);
  angle = choose(steep, pi / 2 - angle, angle);
  angle = choose(x.sign_bit() != x.word(0), pi - angle, angle);
  return choose(is_nan(x) || is_nan(y), NAN, with_sign(angle.finite_to_single(), y));
}

}  // namespace stride0::math
