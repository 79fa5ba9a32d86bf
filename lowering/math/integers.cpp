#include "lowering/math/integers.h"

#include "lowering/math/conversions.h"

namespace stride0 {
namespace {

using namespace Halide;

Expr constant(const Expr& like, std::uint64_t value) {
  return Internal::make_const(like.type(), value);
}

/// Halide 21 can miscompile the subtraction of a widened value; LLVM turns this back into one.
Expr subtract(const Expr& a, const Expr& b) { return a + inverted(b) + constant(a, 1); }

/// Halide's OpenCL back end lacks these. The argument's type picks the overload.
Expr opencl_builtin(const std::string& name, const Expr& a) {
  return Internal::Call::make(a.type(), name, {a}, Internal::Call::PureExtern);
}

Expr on_booleans(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::Add:
    case Op::Maximum:
    case Op::Or: return a || b;
    case Op::Not: return !a;
    case Op::Xor:
    case Op::NotEqual: return (a || b) && !(a && b);
    case Op::Equal: return (a && b) || !(a || b);
    case Op::Less: return !a && b;
    case Op::LessEqual: return !a || b;
    default: return a && b;
  }
}

/// Processors divide floats a vector at a time, and a divisor that expands only once. The
/// reciprocal is a little high, so that an exact quotient is not truncated to the one below.
Real nearly_quotient(const Real& x, const Real& y) {
  return x * ((1 + std::ldexp(4.0, -x.mantissa())) / y);
}

/// Of 64-bit integers, with the help of f64 where both are small.
Expr wide_quotient(const Target& target, const Expr& x, const Expr& y, const Expr& exact) {
  const Real like(target, Internal::make_zero(Float(64)));
  const Expr offset = like.constant(rounder(like)).bits();
  const auto real = [&](const Expr& n) {
    return like.from_bits(as_unsigned(n) + offset) - rounder(like);
  };
  const auto is_large = [&](const Expr& n) {
    constexpr std::uint64_t limit = 1ULL << 48;
    return n.type().is_int() ? as_unsigned(n) + like.word(limit) >= like.word(2 * limit)
                             : n >= like.word(limit);
  };
  const Real nearly = nearly_quotient(real(x), real(y));
  const Real whole = with_sign(round_down(magnitude(nearly)), nearly);
  return rarely(is_large(x) || is_large(y), exact,
                subtract((whole + rounder(like)).bits(), offset));
}

/// All ones for a zero divisor; the most negative number over -1 wraps.
Expr quotient(const Target& target, bool is_signed, const Expr& a, const Expr& b) {
  const Expr ones = constant(a, ~0ULL);
  const Expr by_zero = b == constant(a, 0);
  const Expr negates = is_signed ? b == ones : Internal::const_false();
  const Expr safe = select(by_zero || negates, constant(a, 1), b);
  const Expr x = is_signed ? as_signed(a) : a;
  const Expr y = is_signed ? as_signed(safe) : safe;
  const int bits = a.type().bits();
  Expr plain = as_unsigned(div_round_to_zero(x, y));
  if (bits == 64 && !target.has_gpu_feature()) {
    plain = wide_quotient(target, x, y, plain);
  } else if (!Internal::is_const(b) && !target.has_gpu_feature()) {
    const Type real = Float(bits == 32 ? 64 : 32);
    plain =
        truncate_to(x.type(), nearly_quotient({target, cast(real, x)}, {target, cast(real, y)}));
  }
  return select(by_zero, ones, negates, subtract(constant(a, 0), a), plain);
}

Expr power(bool is_signed, const Expr& base, const Expr& exponent) {
  const auto known = Internal::as_const_uint(exponent);
  const Expr one = constant(base, 1);
  Expr result = one;
  Expr square = base;
  for (int bit = 0; bit < base.type().bits(); ++bit, square = opaque(square * square)) {
    if (!known) {
      result = opaque(result * select((exponent & constant(base, 1ULL << bit)) != 0, square, one));
    } else if ((*known >> bit & 1) != 0) {
      result = result * square;
    }
  }
  if (!is_signed) return result;
  return select(as_signed(exponent) < 0 && base != one && base != constant(base, ~0ULL),
                constant(base, 0), result);
}

/// By way of the op on bytes.
Expr on_nibbles(const Target& target, Op op, bool is_signed, const Expr& a, const Expr& b) {
  const auto on_bytes = [&](const Expr& x, const Expr& y) {
    const Expr result = lower_integer_op(target, op, is_signed ? Element::I8 : Element::U8, x, y);
    return result.type().is_bool() ? result : low_nibble(result);
  };
  switch (op) {
    case Op::ShiftRightArithmetic: return on_bytes(sign_extended(a), b);
    case Op::LeadingZeros: return subtract(on_bytes(a, b), constant(a, 4));
    case Op::Divide:
    case Op::Remainder:
    case Op::Power:
    case Op::Minimum:
    case Op::Maximum:
    case Op::Abs:
    case Op::Sign:
    case Op::Less:
    case Op::LessEqual:
      return is_signed ? on_bytes(sign_extended(a), sign_extended(b)) : on_bytes(a, b);
    default: return on_bytes(a, b);
  }
}

}  // namespace

Expr lower_integer_op(const Target& target, Op op, Element type, const Expr& a, const Expr& b) {
  if (type == Element::I1) return on_booleans(op, a, b);
  const bool is_signed = is(type, Signed);
  if (is_nibble(type)) return on_nibbles(target, op, is_signed, a, b);
  const Expr x = is_signed ? as_signed(a) : a;
  const Expr y = is_signed ? as_signed(b) : b;
  const Expr zero = constant(a, 0);
  const Expr top = constant(a, bits_of(type) - 1);
  switch (op) {
    case Op::Add: return a + b;
    case Op::Subtract: return subtract(a, b);
    case Op::Multiply: return a * b;
    case Op::Square: return a * a;
    case Op::Divide: return quotient(target, is_signed, a, b);
    case Op::Remainder: return subtract(a, quotient(target, is_signed, a, b) * b);
    case Op::Power: return power(is_signed, a, b);
    case Op::Minimum: return as_unsigned(min(x, y));
    case Op::Maximum: return as_unsigned(max(x, y));
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Not: return inverted(a);
    case Op::Negate: return subtract(zero, a);
    case Op::Abs: return is_signed ? select(x < 0, subtract(zero, a), a) : a;
    case Op::Sign: return as_unsigned(is_signed ? clamp(x, -1, 1) : min(x, 1));
    case Op::ShiftLeft: return select(b <= top, a << (b & top), zero);
    case Op::ShiftRightLogical: return select(b <= top, a >> (b & top), zero);
    case Op::ShiftRightArithmetic: return as_unsigned(as_signed(a) >> min(b, top));
    case Op::Popcount:
      return target.has_feature(Target::OpenCL) ? opencl_builtin("popcount", a) : popcount(a);
    case Op::LeadingZeros:
      return target.has_feature(Target::OpenCL) ? opencl_builtin("clz", a) : count_leading_zeros(a);
    case Op::Equal: return a == b;
    case Op::NotEqual: return a != b;
    case Op::Less: return x < y;
    case Op::LessEqual: return x <= y;
    default: throw std::logic_error("an integer op has no lowering");
  }
}

}  // namespace stride0
