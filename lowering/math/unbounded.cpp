#include "lowering/math/unbounded.h"

namespace stride0 {
namespace {

/// For an integer from -1022 to 1023.
Real power_of_two(const Real& exponent) {
  const Real biased = exponent + (rounder(exponent) + exponent.bias());
  return biased.from_bits(biased.bits() << biased.word(biased.mantissa()));
}

/// Two halves whose products are exact.
Sum halves(const Real& a) {
  const Real spread = a * (0x1p27 + 1);
  const Real head = spread - (spread - a);
  return {head, a - head};
}

/// Exact, for factors far from the ends of the range.
Sum whole_product(const Real& a, const Real& b) {
  if (can_fuse(a)) return exact_product(a, b);
  const Sum x = halves(a);
  const Sum y = halves(b);
  const Real head = a * b;
  return {head, (x.head * y.head - head) + x.head * y.tail + x.tail * y.head + x.tail * y.tail};
}

}  // namespace

Unbounded unbounded(const Real& value) {
  // The exponent field as a number. With 0 for subnormals, their digits are at least 2^-51.
  const Real integral = value.constant(0x1p52);
  const Real field =
      value.from_bits((magnitude(value).bits() >> value.word(value.mantissa())) | integral.bits()) -
      integral;
  const Real exponent = at_most(field - value.bias(), 1022);
  // A zero must never be the larger of two products.
  return {value * power_of_two(-exponent), choose(equals(value, 0), -1e4, exponent)};
}

Unbounded sum_of_products(const Unbounded& a, const Unbounded& b, const Unbounded& c,
                          const Unbounded& d) {
  const Real left = a.exponent + b.exponent;
  const Real right = c.exponent + d.exponent;
  const Real exponent = choose(left > right, left, right);
  // A product that is this much smaller cannot reach the other's digits.
  const auto aligned = [&](const Real& own) {
    return power_of_two(at_least(own - exponent, -300));
  };
  const Sum first = whole_product(a.digits * aligned(left), b.digits);
  const Sum second = whole_product(c.digits * aligned(right), d.digits);
  const Real heads = first.head + second.head;
  const Real tails = first.tail + second.tail;
  // Otherwise the tails would spoil an infinity, or the sign of a zero.
  return {choose(magnitude(tails) > 0, heads + tails, heads), exponent};
}

Real operator/(const Unbounded& a, const Unbounded& b) {
  // In two steps, of which only the second can leave the normal range.
  const Real exponent = a.exponent - b.exponent;
  const Real last = at_most(at_least(exponent, -1000), 1000);
  const Real first = at_most(at_least(exponent - last, -500), 500);
  return a.digits / b.digits * power_of_two(first) * power_of_two(last);
}

}  // namespace stride0
