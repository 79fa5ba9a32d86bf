#include "lowering/math/exponentials.h"

#include <numbers>

#include "lowering/math/coefficients.h"

namespace stride0::math {
namespace {

/// The power of two whose exponent field is in the low bits of `integer`.
Real with_exponent(const Real& like, const Expr& integer) {
  return like.from_bits(integer << like.word(like.mantissa()));
}

/// x = n ln 2 + r.
struct Reduced {
  Expr bits;  // n plus the offset, in the low ones
  Real n;
  Real nearly_r;  // exact, but lacks the tail of ln 2

  Reduced(const Real& x, int offset)
      : Reduced(x, multiply_add(x, std::numbers::log2e, rounder(x) + offset), offset) {}
  Reduced(const Real& x, const Real& shifted, int offset)
      : bits(shifted.bits()),
        n(shifted - (rounder(x) + offset)),
        nearly_r(multiply_add(n, -ln2_for(x).head, x)) {}

  [[nodiscard]] Real r() const { return add_product(nearly_r, n, -ln2_for(n).tail); }
  [[nodiscard]] Real expm1(Coefficients fit) const {
    const Real rest = r();
    return multiply_add(rest * rest, polynomial(rest, fit), rest);
  }
};

Coefficients exp_fit(const Real& x) {
  return by_type(x, coefficients::exp_single, coefficients::exp_double);
}

/// At this limit both scales are 0. So a masked score, far below it, gives its 0 without an
/// underflow, which is slow on some processors.
double lowest_for_exp(const Real& x) { return -2 * x.bias() * std::numbers::ln2; }

// A NaN passes both.
Real not_below(const Real& x, double lowest) {
  return native_extreme(true, x, lowest).value_or(choose(x < lowest, lowest, x));
}
Real not_above(const Real& x, double highest) {
  return native_extreme(false, x, highest).value_or(choose(x > highest, highest, x));
}

Real within_range_of_exp(const Real& x) {
  return not_below(not_above(x, x.is_double() ? 750 : 105), lowest_for_exp(x));
}

/// Two factors, so that subnormal and huge results come out right. The rounder's bits are even, and
/// drop out when shifted into the exponent.
std::pair<Real, Real> scales(const Real& like, const Expr& exponent) {
  const Expr first = exponent << like.word(like.mantissa() - 1) & like.constant(-INFINITY).bits();
  return {like.from_bits(first), like.from_bits(with_exponent(like, exponent).bits() - first)};
}

Real exp_within_range(const Real& x) {
  const Reduced reduced(x, 2 * x.bias());
  const auto [first, second] = scales(x, reduced.bits);
  return add_product(first, reduced.expm1(exp_fit(x)), first) * second;
}

/// Of the magnitude of x, by the rules for the sinh and cosh of n ln 2 + r.
Real hyperbolic(const Real& x, bool is_sine) {
  const double highest = x.is_double() ? 710.6 : 89.5;
  const Real size = magnitude(x);
  const Reduced reduced(choose(size > highest, highest, size), x.bias() - 2);
  const Real r = reduced.r();
  const Real z = r * r;
  std::vector<double> terms[2];
  for (size_t i = 0; i < exp_fit(x).size(); ++i) terms[i % 2].push_back(exp_fit(x)[i]);
  const Real cosh_r_less_1 = z * polynomial(z, terms[0]);
  const Real sinh_r = multiply_add(r * z, polynomial(z, terms[1]), r);
  // At half their size, so that only the last doubling overflows.
  const Real rising = with_exponent(x, reduced.bits);
  const Real falling = x.from_bits(x.word(uint64_t(2 * x.bias() - 4) << x.mantissa()) -
                                   at_most(rising, 0x1p60).bits());
  const Real same = is_sine ? rising - falling : rising + falling;
  const Real other = is_sine ? rising + falling : rising - falling;
  return (same + multiply_add(other, sinh_r, same * cosh_r_less_1)) * 2;
}

}  // namespace

Real exp_for_single(const Real& x) {
  const Reduced reduced(x, x.bias());
  return (reduced.expm1(coefficients::exp_single) + 1) * with_exponent(x, reduced.bits);
}

Real Scaled::scale(const Real& value) const {
  const auto [first, second] = scales(value, exponent);
  return value * first * second;
}

Scaled precise_exp(const Sum& x) {
  const Real head = within_range_of_exp(x.head);
  const Reduced reduced(head, 2 * head.bias());
  const Real tail = choose(equals(head, x.head), x.tail, head.constant(0));
  const Sum r = ordered_sum(reduced.nearly_r, add_product(tail, reduced.n, -ln2_for(head).tail));
  const Sum first = ordered_sum(head.constant(1), r.head);
  const Real small = multiply_add(r.tail, first.head, first.tail);
  return {{first.head, add_product(small, r.head * r.head, polynomial(r.head, exp_fit(head)))},
          reduced.bits};
}

Real exp(const Real& x) { return exp_within_range(within_range_of_exp(x)); }

Real exp_for_half(const Real& x) { return exp_for_single(not_below(not_above(x, 40), -40)); }

Real expm1(const Real& x) {
  const Reduced reduced(at_least(at_most(x, x.is_double() ? 710 : 89), -40), x.bias() - 1);
  const Real half_scale = with_exponent(x, reduced.bits);
  const Real value = multiply_add(half_scale, reduced.expm1(exp_fit(x)), half_scale - 0.5) * 2;
  return choose(magnitude(x) >= 0x1p-60, value, x);
}

Real sinh(const Real& x) {
  return choose(magnitude(x) > 0x1p-30, with_sign(hyperbolic(x, true), x), x);
}

Real cosh(const Real& x) { return hyperbolic(x, false); }

Real tanh(const Real& x) {
  // x = n ln(2) / 2 + r, and the first part's tanh is (2^n - 1) / (2^n + 1). The curve flattens
  // faster than the reduction loses digits, so one constant does.
  const double limit = x.is_double() ? 20 : 10;
  const Real bounded = at_least(at_most(x, limit), -limit);
  const double biased = rounder(x) + x.bias();
  const Real shifted = multiply_add(bounded, 2 * std::numbers::log2e, biased);
  const Real r = multiply_add(shifted - biased, -std::numbers::ln2 / 2, bounded);
  const Real z = r * r;
  const Coefficients fit = by_type(x, coefficients::tanh_single, coefficients::tanh_double);
  const Real tanh_r = multiply_add(r * z, polynomial(z, fit), r);
  const Real scale = with_exponent(x, shifted.bits());
  const Real below = scale - 1;
  const Real above = scale + 1;
  return choose(
      magnitude(x) >= 0x1p-30,
      tame_quotient(multiply_add(above, tanh_r, below), multiply_add(below, tanh_r, above)), x);
}

Real logistic(const Real& x) {
  const Real small = exp_within_range(not_below(-magnitude(x), lowest_for_exp(x)));
  return tame_quotient(choose(x >= 0, 1.0, small), small + 1);
}

}  // namespace stride0::math
