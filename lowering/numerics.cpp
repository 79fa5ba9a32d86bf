#include "lowering/numerics.h"

#include "lowering/complex.h"
#include "lowering/conversions.h"
#include "lowering/integers.h"
#include "lowering/math.h"
#include "lowering/special.h"

namespace stride0 {
namespace {

Real maximum(const Real& a, const Real& b) {
  if (a.known() && !b.known()) return maximum(b, a);
  if (const auto limit = b.known(); limit && !std::isnan(*limit))
    return choose(*limit == 0 && !std::signbit(*limit) ? a <= b : a < b, b, a);
  // The two picks differ only for zeros of opposite sign, or for a NaN.
  const Real both = a.from_bits(choose(a > b, a, b).bits() & choose(b > a, b, a).bits());
  return choose(is_nan(a) || is_nan(b), NAN, both);
}

Real minimum(const Real& a, const Real& b) {
  if (a.known() && !b.known()) return minimum(b, a);
  if (const auto limit = b.known();
      limit && !std::isnan(*limit) && (*limit != 0 || !std::signbit(*limit)))
    return choose(b < a, b, a);
  return a.from_bits(choose(a < b, a, b).bits() | choose(b < a, b, a).bits());
}

Real round_away(const Real& a) {
  const Real whole = round_down(magnitude(a));
  return with_sign(choose(magnitude(a) - whole >= 0.5, whole + 1, whole), a);
}

bool is_comparison(Op op) {
  return op == Op::Equal || op == Op::NotEqual || op == Op::Less || op == Op::LessEqual;
}

Expr lower_comparison(Op op, const Real& a, const Real& b) {
  if (op == Op::Equal || op == Op::NotEqual) return op == Op::Equal ? equals(a, b) : !equals(a, b);
  return op == Op::Less ? a < b : a <= b;
}

Real lower_float_op(Op op, const Real& a, const Real& b) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::Divide: return a / b;
    case Op::Remainder: return library_call("fmod", {a, b});
    case Op::Power: return math::pow(a, b);
    case Op::Minimum: return minimum(a, b);
    case Op::Maximum: return maximum(a, b);
    case Op::Negate: return -a;
    case Op::Abs: return magnitude(a);
    case Op::Sign: return choose(magnitude(a) > 0, with_sign(a.constant(1), a), a);
    case Op::Imag: return a.constant(0);
    case Op::Floor: return round_down(a);
    case Op::Ceil: return round_up(a);
    case Op::RoundEven: return round_to_even(a);
    case Op::RoundAway: return round_away(a);
    case Op::Square: return a * a;
    case Op::Sqrt: return square_root(a);
    case Op::Rsqrt: return 1 / square_root(a);
    case Op::Cbrt: return math::cbrt(a);
    case Op::Exp: return math::exp(a);
    case Op::Expm1: return math::expm1(a);
    case Op::Log: return math::log(a);
    case Op::Log1p: return math::log1p(a);
    case Op::Log2:
    case Op::Log10:
      // The quotient can miss a whole number by a bit, which only a narrower type rounds away.
      if (a.is_double()) return library_call(std::string(info(op).name), {a});
      return (math::log(a.to_double()) / std::log(op == Op::Log2 ? 2 : 10)).to_type_of(a);
    case Op::Logistic: return math::logistic(a);
    case Op::Tanh: return math::tanh(a);
    case Op::Sin: return math::sin(a);
    case Op::Cos: return math::cos(a);
    case Op::Atan2: return math::atan2(a, b);
    case Op::Atan: return math::atan2(a, a.constant(1));
    case Op::Erf: return math::erf(a);
    case Op::Erfc: return math::erfc(a);
    case Op::ErfInv: return math::erf_inv(a);
    case Op::Digamma: return math::digamma(a);
    case Op::BesselI1e: return math::bessel_i1e(a);
    case Op::Zeta: return math::zeta(a, b);
    case Op::Polygamma: return math::polygamma(a, b);
    // The rest have the same name in C.
    default: return library_call(std::string(info(op).name), {a});
  }
}

Expr on_floats(const Halide::Target& target, Op op, Element type, const Expr& first,
               const Expr& second) {
  if (bits_of(type) == 16 && op == Op::Negate) return first ^ Expr(std::uint16_t{0x8000});
  if (bits_of(type) == 16 && op == Op::Abs) return first & Expr(std::uint16_t{0x7FFF});
  if (op == Op::Real) return first;
  const Real a = widen(target, first, type);
  const Real b = widen(target, second, type);
  if (op == Op::IsFinite) return magnitude(a) < INFINITY;
  return is_comparison(op) ? lower_comparison(op, a, b) : narrow(lower_float_op(op, a, b), type);
}

}  // namespace

Number lower_op(const Halide::Target& target, Op op, Element type, Element result,
                const std::vector<Number>& operands) {
  const Number& a = operands.front();
  const Number& b = operands.back();
  const bool complex = is(type, ComplexKind);
  switch (op) {
    case Op::Convert: {
      const Expr real = convert(target, a.real, part_of(type), part_of(result));
      if (!is(result, ComplexKind)) return {real, {}};
      return {real, complex ? convert(target, a.imaginary, part_of(type), part_of(result))
                            : Real(target, real).constant(0).expr()};
    }
    case Op::Bitcast: return {Halide::reinterpret(carrier_of(result), a.real), {}};
    case Op::Complex: return {a.real, b.real};
    case Op::Select:
      return {Halide::select(a.real, operands[1].real, b.real),
              complex ? Halide::select(a.real, operands[1].imaginary, b.imaginary) : Expr()};
    default: break;
  }
  if (complex) return lower_complex_op(target, op, a, b);
  return {is(type, Logical) ? lower_integer_op(target, op, type, a.real, b.real)
                            : on_floats(target, op, type, a.real, b.real),
          {}};
}

}  // namespace stride0
