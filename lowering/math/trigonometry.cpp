#include "lowering/math/trigonometry.h"

#include <numbers>

#include "lowering/math/coefficients.h"

namespace stride0::math {
namespace {

using std::numbers::inv_pi;

Coefficients parts_of_pi(const Real& x) {
  return by_type(x, coefficients::pi_single, coefficients::pi_double);
}

/// Three parts of pi reduce all but huge arguments, which go to the C library.
Real unless_huge(const Real& x, double f32_limit, const char* library_name, const Real& value) {
  return choose_rarely(!(magnitude(x) < (x.is_double() ? 0x1p40 : f32_limit)),
                       library_call(library_name, {x}), value);
}

/// The lowest bit of a rounded sum, as a sign bit.
Expr parity(const Real& shifted) {
  return shifted.bits() << shifted.word(shifted.expr().type().bits() - 1);
}

/// sin(x + shift pi), for a shift of 0 or 1/2.
Real sine(const Real& x, double shift, const char* library_name) {
  if (!can_fuse(x)) return library_call(library_name, {x});
  const Real size = magnitude(x);
  const Real shifted =
      shift == 0 ? fused(size, inv_pi, rounder(x)) : fused(size, inv_pi, shift) + rounder(x);
  const Real n = (shifted - rounder(x)) - shift;
  Real r = size;
  for (const double part : parts_of_pi(x)) r = fused(n, -part, r);
  const Real z = r * r;
  const Coefficients fit = by_type(x, coefficients::sine_single, coefficients::sine_double);
  const Real value = multiply_add(r * z, polynomial(z, fit), r);
  const Expr flip = shift == 0 ? parity(shifted) ^ x.sign_bit() : parity(shifted);
  return unless_huge(x, 0x1p20, library_name, x.from_bits(value.bits() ^ flip));
}

/// The arcsine of the magnitude of x; or if that is over 1/2, half of its arccosine.
struct Arc {
  Expr is_far;
  Sum angle;
};

Arc arc_of(const Real& x) {
  const Real size = magnitude(x);
  const Expr is_far = size > 0.5;
  const Real z = choose(is_far, multiply_add(size, -0.5, 0.5), x * x);
  const Real sine = choose(is_far, square_root(z), size);
  const Coefficients fit = by_type(x, coefficients::arcsine_single, coefficients::arcsine_double);
  return {is_far, {sine, sine * z * polynomial(z, fit)}};
}

/// turns pi + factor angle, where both products with heads are exact.
Real turned(const Real& turns, const Real& factor, const Sum& angle) {
  const auto [pi_head, pi_tail] = split(std::numbers::pi_v<long double>, turns.mantissa() - 4);
  return multiply_add(factor, angle.head, turns * pi_head) +
         multiply_add(factor, angle.tail, turns * pi_tail);
}

/// Of a point above the x axis, which lies `near` from one axis and `far` from the other.
Real angle_of(const Real& near, const Real& far, const Expr& steep, const Expr& left) {
  // Near the diagonal, it is measured from there. The scale keeps the sum finite.
  const Expr diagonal = near * 2 > far;
  const Real scale = choose(far > 1, 0.5, far.constant(1));
  const Real q = choose(diagonal, (near - far) * scale, near) /
                 choose(diagonal, multiply_add(near, scale, far * scale), far);
  const Real z = q * q;
  Real turns = choose(diagonal, 0.25, choose(steep, 0.5, q.constant(0)));
  turns = choose(left, 1 - turns, turns);
  return turned(turns, choose(select(steep, left, !left), 1.0, q.constant(-1)),
                {q, q * z *
                        polynomial(z, by_type(q, coefficients::arctangent_single,
                                              coefficients::arctangent_double))});
}

}  // namespace

Real sin(const Real& x) { return sine(x, 0, "sin"); }
Real cos(const Real& x) { return sine(x, 0.5, "cos"); }

Real tan(const Real& x) {
  if (!can_fuse(x)) return library_call("tan", {x});
  const Real size = magnitude(x);
  const Real shifted = fused(size, 2 * inv_pi, rounder(x));
  const Real n = shifted - rounder(x);
  const Coefficients parts = parts_of_pi(x);
  const Sum second = exact_product(n, -parts[1] / 2);
  const auto [r, lost] = ordered_sum(fused(n, -parts[0] / 2, size), second.head);
  const Real tail = fused(n, -parts[2] / 2, lost + second.tail);
  const Real z = r * r;
  const Real sine_series =
      polynomial(z, by_type(x, coefficients::short_sine_single, coefficients::short_sine_double));
  const Real cosine_series = polynomial(
      z, by_type(x, coefficients::short_cosine_single, coefficients::short_cosine_double));
  const Real sine = r + fused(r * z, sine_series, tail);
  const Real cosine = fused(z, cosine_series, 1);
  const Expr is_odd = parity(shifted) != x.word(0);
  const Real value = choose(is_odd, cosine, sine) / choose(is_odd, sine, cosine);
  return unless_huge(x, 0x1p18, "tan", x.from_bits(value.bits() ^ parity(shifted) ^ x.sign_bit()));
}

Real asin(const Real& x) {
  const auto [is_far, angle] = arc_of(x);
  return with_sign(
      turned(choose(is_far, 0.5, x.constant(0)), choose(is_far, -2.0, x.constant(1)), angle), x);
}

Real acos(const Real& x) {
  const auto [is_far, angle] = arc_of(x);
  const Real factor = choose(is_far, 2.0, x.constant(-1));
  return turned(choose(is_far, choose(x < 0, 1.0, x.constant(0)), x.constant(0.5)),
                x.from_bits(factor.bits() ^ x.sign_bit()), angle);
}

Real atan2(const Real& y, const Real& x) {
  const Real across = magnitude(x);
  const Real up = magnitude(y);
  const Expr steep = up > across;
  // Equal sizes need no division, which covers two zeros and two infinities.
  const Expr level = equals(up, across);
  const Real near =
      choose(level, choose(equals(up, 0), 0.0, x.constant(1)), choose(steep, across, up));
  const Real far = choose(level, 1.0, choose(steep, up, across));
  const Real angle = angle_of(near, far, steep, x.sign_bit() != x.word(0));
  return choose(is_nan(x) || is_nan(y), NAN, with_sign(angle, y));
}

}  // namespace stride0::math
