#include "lowering/math/logarithms.h"

#include <numbers>

#include "lowering/math/coefficients.h"
#include "lowering/math/exponentials.h"

namespace stride0::math {
namespace {

/// 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2.
struct Factors {
  Real n;
  Real f;
};

Factors factors_of_normal(const Real& x) {
  const Expr lowest = x.constant(std::numbers::sqrt2 / 2).bits();
  const Expr moved = x.bits() + (x.constant(1).bits() - lowest);
  const double integral = std::ldexp(1.0, x.mantissa());
  return {x.from_bits((moved >> x.word(x.mantissa())) | x.constant(integral).bits()) -
              (integral + x.bias()),
          x.from_bits((moved & x.word((1ULL << x.mantissa()) - 1)) + lowest) - 1};
}

Factors factors_of_positive(const Real& x) {
  const Expr subnormal = x < std::ldexp(1.0, 1 - x.bias());
  const auto [n, f] = factors_of_normal(choose(subnormal, x * 0x1p60, x));
  return {choose(subnormal, n - 60, n), f};
}

Real log_of(const Factors& x, Coefficients fit) {
  const auto& [n, f] = x;
  const Real s = f / (f + 2);
  const Real z = s * s;
  const Real log_m = add_product(f, -s, add_product(f, -z, polynomial(z, fit)));
  return add_product(multiply_add(n, ln2_for(f).tail, log_m), n, ln2_for(f).head);
}

Coefficients log_fit(const Real& x) {
  return by_type(x, coefficients::log_single, coefficients::log_double);
}

/// log(1 + x) + doublings ln 2, for a finite x above -1.
Real log1p_of_finite(const Real& x, const std::optional<Real>& doublings = std::nullopt) {
  const Real sum = x + 1;
  Factors factors = factors_of_normal(sum);
  if (doublings) factors.n = factors.n + *doublings;
  return log_of(factors, log_fit(x)) + (x - (sum - 1)) / sum;
}

/// log(1 + excess), where that is log(2 size) for a huge size.
Real inverse_hyperbolic(const Real& size, const Real& excess) {
  const Expr huge = size > 0x1p30;
  const Real value =
      log1p_of_finite(choose(huge, size - 1, excess), choose(huge, 1.0, size.constant(0)));
  return choose(size < INFINITY, value, size);
}

Real with_special_logs(const Real& x, const Real& value) {
  return choose(x > 0, choose(x < INFINITY, value, x),
                choose(equals(x, 0), -INFINITY, x.constant(NAN)));
}

/// A power of the base must give a whole number, so this is wider inside.
Real log_to_base(const Real& x, long double ln_base, const char* library_name) {
  if (!x.is_double()) return (log(x.to_double()) / static_cast<double>(ln_base)).to_single();
  if (!can_fuse(x)) return library_call(library_name, {x});
  const auto [head, tail] = precise_log(x);
  const Split factor = split(1 / ln_base, 50);
  return with_special_logs(
      x, fused(head, factor.head, multiply_add(tail, factor.head, head * factor.tail)));
}

/// For a finite, positive base.
Real power_of_magnitude(const Real& base, const Real& y) {
  const Sum logarithm = precise_log(base);
  Sum exponent = exact_product(y, logarithm.head);
  exponent.tail = fused(y, logarithm.tail, exponent.tail);
  const Scaled power = precise_exp(exponent);
  return power.scale(power.digits.head + power.digits.tail);
}

}  // namespace

Sum precise_log(const Real& x) {
  // log(1 + f) = 2s + 2s^3 / 3 + ..., of which the first two terms are kept as sums.
  const auto [n, f] = factors_of_positive(x);
  const Sum divisor = ordered_sum(x.constant(2), f);
  const Real inverse = 1 / divisor.head;
  const Real s = f * inverse;
  const Real s_tail = fused(-s, divisor.tail, fused(-s, divisor.head, f)) * inverse;
  const Sum square = exact_product(s, s);
  const Sum cube = exact_product(square.head, s);
  const Split two_thirds = split(2.0L / 3, x.mantissa());
  const Sum second = exact_product(cube.head, two_thirds.head);

  const Real z = square.head;
  const Coefficients fit =
      by_type(x, coefficients::log_precise_single, coefficients::log_precise_double);
  Real rest = fused(cube.head, multiply_add(z, polynomial(z, fit), two_thirds.tail), second.tail);
  rest = fused(fused(square.tail, s, cube.tail), two_thirds.head, rest);
  rest = fused(s_tail, multiply_add(z, multiply_add(z, 2, 2), 2), rest);
  rest = fused(n, ln2_for(x).tail, rest);
  const Sum series = ordered_sum(s * 2, second.head);
  const Sum all = ordered_sum(n * ln2_for(x).head, series.head);
  return ordered_sum(all.head, (rest + series.tail) + all.tail);
}

Real log(const Real& x) { return with_special_logs(x, log_of(factors_of_positive(x), log_fit(x))); }
Real log2(const Real& x) { return log_to_base(x, std::numbers::ln2_v<long double>, "log2"); }
Real log10(const Real& x) { return log_to_base(x, std::numbers::ln10_v<long double>, "log10"); }

Real log1p(const Real& x) {
  return choose(x > -1, choose(x < INFINITY && !equals(x, 0), log1p_of_finite(x), x),
                choose(equals(x, -1), -INFINITY, x.constant(NAN)));
}

Real asinh(const Real& x) {
  const Real size = magnitude(x);
  const Real excess = add_product(size, size, size / (square_root(multiply_add(x, x, 1)) + 1));
  return with_sign(inverse_hyperbolic(size, excess), x);
}

Real acosh(const Real& x) {
  const Real t = x - 1;
  return choose(x < 1, NAN, inverse_hyperbolic(x, t + square_root(multiply_add(t, t, t * 2))));
}

Real atanh(const Real& x) {
  const Real size = magnitude(x);
  const Real twice = size * 2;
  const Real value = log1p_of_finite(add_product(twice, twice, size / (1 - size))) * 0.5;
  return with_sign(choose(size < 1, value, choose(equals(size, 1), INFINITY, x.constant(NAN))), x);
}

Real cbrt(const Real& x) {
  const Real size = magnitude(x);
  const Factors factors =
      x.is_double() ? factors_of_positive(size) : factors_of_normal(size.finite_to_double());
  Real root = exp_for_single(log_of(factors, coefficients::log_single) * (1.0 / 3));
  if (x.is_double()) {
    // Halley's method, from a guess so short that its square is exact.
    root = x.from_bits(root.bits() & x.word(~0ULL << 27));
    const Real other = size / (root * root);
    root = multiply_add(root, (other - root) / multiply_add(root, 2, other), root);
  }
  return choose(size > 0 && size < INFINITY,
                with_sign(x.is_double() ? root : root.finite_to_single(), x), x);
}

Real pow(const Real& x, const Real& y) {
  if (y.known() == 1) return x;
  if (y.known() == 2) return x * x;
  if (!can_fuse(x)) return library_call("pow", {x, y});
  const Real size = magnitude(x);
  const Expr is_extreme = equals(size, 0) || equals(size, INFINITY);
  const Real extreme = choose(select(size < 1, y < 0, y > 0), INFINITY, x.constant(0));
  const Real value = choose(is_extreme, extreme, power_of_magnitude(size, y));

  const Expr whole = equals(round_down(y), y);
  const Expr odd = whole && !equals(round_down(y * 0.5), y * 0.5);
  const Expr undefined = is_nan(x) || is_nan(y) || (x < 0 && size < INFINITY && !whole);
  const Expr one =
      equals(y, 0) || equals(x, 1) || (equals(size, 1) && equals(magnitude(y), INFINITY));
  return choose(one, 1.0, choose(undefined, NAN, choose(odd, with_sign(value, x), value)));
}

}  // namespace stride0::math
