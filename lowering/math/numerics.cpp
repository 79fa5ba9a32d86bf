#include "lowering/math/numerics.h"

#include "lowering/math/complex.h"
#include "lowering/math/conversions.h"
#include "lowering/math/error_functions.h"
#include "lowering/math/exponentials.h"
#include "lowering/math/integers.h"
#include "lowering/math/logarithms.h"
#include "lowering/math/special.h"
#include "lowering/math/trigonometry.h"

namespace stride0 {
namespace {

Real maximum(const Real& a, const Real& b) {
  if (const std::optional<Real> native = native_extreme(true, a, b)) return *native;
  if (a.known() && !b.known()) return maximum(b, a);
  if (const auto limit = b.known(); limit && !std::isnan(*limit))
    return choose(*limit == 0 && !std::signbit(*limit) ? a <= b : a < b, b, a);
  // The two picks differ only for zeros of opposite sign, or for a NaN.
  const Real both = a.from_bits(choose(a > b, a, b).bits() & choose(b > a, b, a).bits());
  return choose(is_nan(a) || is_nan(b), NAN, both);
}

Real minimum(const Real& a, const Real& b) {
  if (const std::optional<Real> native = native_extreme(false, a, b)) return *native;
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

Real remainder(const Real& a, const Real& b) {
  Real library = library_call("fmod", {a, b});
  if (!can_fuse(a) || a.target().has_gpu_feature()) return library;
  // A rounded quotient can be 1 too high, but what it leaves is exact.
  const Real divisor = magnitude(b);
  const Real quotient = round_down(magnitude(a) / divisor);
  const Real left = fused(-quotient, divisor, magnitude(a));
  return choose_rarely(!(quotient < std::ldexp(1.0, a.mantissa()) && divisor < INFINITY), library,
                       with_sign(choose(left < 0, left + divisor, left), a));
}

bool is_comparison(Op op) {
  return op == Op::Equal || op == Op::NotEqual || op == Op::Less || op == Op::LessEqual;
}

/// The result needs no more digits than the operands have.
bool keeps_its_digits(Op op) {
  constexpr Op ops[] = {Op::Minimum, Op::Maximum,   Op::Sign,     Op::Floor,
                        Op::Ceil,    Op::RoundEven, Op::RoundAway};
  return std::ranges::count(ops, op) > 0;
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
    case Op::Remainder: return remainder(a, b);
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
    case Op::Log2: return math::log2(a);
    case Op::Log10: return math::log10(a);
    case Op::Logistic: return math::logistic(a);
    case Op::Tanh: return math::tanh(a);
    case Op::Sin: return math::sin(a);
    case Op::Cos: return math::cos(a);
    case Op::Tan: return math::tan(a);
    case Op::Asin: return math::asin(a);
    case Op::Acos: return math::acos(a);
    case Op::Sinh: return math::sinh(a);
    case Op::Cosh: return math::cosh(a);
    case Op::Asinh: return math::asinh(a);
    case Op::Acosh: return math::acosh(a);
    case Op::Atanh: return math::atanh(a);
    case Op::Atan2: return math::atan2(a, b);
    case Op::Atan: return math::atan2(a, a.constant(1));
    case Op::Erf: return math::erf(a);
    case Op::Erfc: return math::erfc(a);
    case Op::ErfInv: return math::erf_inv(a);
    case Op::Lgamma: return math::lgamma(a);
    case Op::Digamma: return math::digamma(a);
    case Op::BesselI1e: return math::bessel_i1e(a);
    case Op::Zeta: return math::zeta(a, b);
    case Op::Polygamma: return math::polygamma(a, b);
    default: throw std::logic_error("a float op has no lowering");
  }
}

/// Its narrow range and few digits spare some work.
Real lower_for_half(Op op, const Real& a, const Real& b) {
  if (op == Op::Exp) return math::exp_for_half(a);
  return op == Op::Divide ? quotient_of_halves(a, b) : lower_float_op(op, a, b);
}

Expr on_floats(const Halide::Target& target, Op op, Element type, const Expr& first,
               const Expr& second) {
  if (is_narrow_float(type) && (op == Op::Negate || op == Op::Abs)) {
    const Expr sign = Halide::Internal::make_const(first.type(), sign_mask(type));
    return op == Op::Negate ? first ^ sign : first & inverted(sign);
  }
  if (op == Op::Real) return first;
  const Real a = widen(target, first, type);
  const Real b = widen(target, second, type);
  if (op == Op::IsFinite) return magnitude(a) < INFINITY;
  if (is_comparison(op)) return lower_comparison(op, a, b);
  const Real result = type == Element::F16 ? lower_for_half(op, a, b) : lower_float_op(op, a, b);
  if (type != Element::BF16 || !info(op).exact || target.has_gpu_feature())
    return narrow(result, type);
  return keeps_its_digits(op) ? upper_half(result) : round_to_bf16(result);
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
    case Op::MultiplyAdd: {
      const auto operand = [&](int i) { return widen(target, operands[i].real, type); };
      return {narrow(rounded_once(operand(0), operand(1), operand(2)), type), {}};
    }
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
