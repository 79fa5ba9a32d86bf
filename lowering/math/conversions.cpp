#include "lowering/math/conversions.h"

namespace stride0 {
namespace {

using namespace Halide;

/// Halide marks the processor's f16 conversions as fast math, unless the whole target is strict.
bool converts_f16(const Target& target) {
  return target.has_feature(Target::StrictFloat) &&
         target.has_feature(target.has_gpu_feature() ? Target::CUDA : Target::F16C);
}

/// Where the bits of a float with a shorter exponent lie among those of an f32.
struct Placement {
  explicit Placement(Element type)
      : shift(23 - info(type).mantissa),
        sign_shift(32 - bits_of(type)),
        rebias(static_cast<std::uint32_t>(127 - exponent_bias(type)) << 23),
        least_normal(std::ldexp(1.0, 1 - exponent_bias(type))) {}
  int shift;
  int sign_shift;
  std::uint32_t rebias;
  double least_normal;
};

/// To f16 or an 8-bit float.
Expr to_short_float(const Real& x, Element type) {
  if (type == Element::F16 && converts_f16(x.target()))
    return reinterpret<std::uint16_t>(cast(Float(16), (x + -0.0).expr()));
  const auto [shift, sign_shift, rebias, least_normal] = Placement(type);
  const Expr size = magnitude(x).bits();
  const Expr rebiased = size - x.word(rebias);
  const Expr normal =
      (rebiased + x.word((1U << (shift - 1)) - 1) + ((rebiased >> shift) & x.word(1))) >> shift;
  // Next to this power of two, an f32 steps as the type's subnormals do.
  const Expr subnormal =
      (magnitude(x) + std::ldexp(least_normal, shift)).bits() & x.word(sign_mask(type) - 1);
  Expr bits = select(size < x.constant(least_normal).bits(), subnormal,
                     min(normal, x.word(encode_float(type, INFINITY))));
  if (has_infinity(type)) bits = select(size > x.word(0x7F800000), x.word(quiet_nan(type)), bits);
  return cast(carrier_of(type), bits | (x.sign_bit() >> sign_shift));
}

Real from_short_float(const Target& target, const Expr& value, Element type) {
  if (type == Element::F16 && converts_f16(target))
    return {target, cast<float>(reinterpret(Float(16), value))};
  // It is the upper half of an f16.
  if (type == Element::F8E5M2 && converts_f16(target))
    return from_short_float(target, cast<std::uint16_t>(value) << 8, Element::F16);
  const auto [shift, sign_shift, rebias, least_normal] = Placement(type);
  const Expr bits = cast<std::uint32_t>(value);
  const auto sign = static_cast<std::uint32_t>(sign_mask(type));
  const Real moved(target, reinterpret<float>((bits & Expr(sign - 1)) << shift));
  const Expr size = moved.bits();
  const Real subnormal = moved.from_bits(size + moved.word(rebias + (1U << 23))) - least_normal;
  const Expr wide = select(size >= moved.word(encode_float(type, INFINITY) << shift),
                           size | moved.word(0x7F800000), size < moved.word(1U << 23),
                           subnormal.bits(), size + moved.word(rebias));
  return moved.from_bits(wide | ((bits & Expr(sign)) << sign_shift));
}

Real with_carry_to_bf16(const Real& x) {
  return x.from_bits(x.bits() + x.word(0x7FFF) + ((x.bits() >> 16) & x.word(1)));
}

Expr to_bf16(const Real& x) {
  if (is_our_ptx(x.target()))
    return upper_half(x.with(
        Internal::Call::make(Float(32), to_bf16_function, {x.expr()}, Internal::Call::PureExtern)));
  return upper_half(choose(is_nan(x), NAN, with_carry_to_bf16(x)));
}

/// An f32 that remembers in its last bit whether anything was lost, so that it can be rounded
/// again.
Real round_to_odd(const Real& x) {
  const Real nearest = x.to_single();
  const Real back = nearest.to_double();
  const Expr toward_zero =
      select(magnitude(back) > magnitude(x), nearest.bits() - nearest.word(1), nearest.bits());
  return nearest.from_bits(select(equals(back, x), nearest.bits(), toward_zero | nearest.word(1)));
}

Expr integer_to_float(const Target& target, Expr bits, Element from, Element to) {
  const auto typed = [&](const Expr& value) { return is(from, Signed) ? as_signed(value) : value; };
  if (bits_of(to) > 16) return cast(Float(bits_of(to)), typed(bits));
  if (bits_of(from) == 64) {
    // Rounds to odd, where an f64 could not hold every bit.
    const Expr low = Expr(std::uint64_t{0x7FF});
    const Expr large = bits + Expr(is(from, Signed) ? std::uint64_t{1} << 53 : 0) >=
                       Expr(std::uint64_t{1} << (is(from, Signed) ? 54 : 53));
    bits = select(large, (bits | ((bits & low) + low)) & ~low, bits);
  }
  return narrow({target, cast(Float(bits_of(from) <= 16 ? 32 : 64), typed(bits))}, to);
}

Expr float_to_integer(const Real& x, Element to) {
  const bool is_signed = is(to, Signed);
  const Type type = carrier_of(to).with_code(is_signed ? Type::Int : Type::UInt);
  const double beyond = std::ldexp(1.0, bits_of(to) - (is_signed ? 1 : 0));
  const Real floored = choose(is_nan(x), 0.0, at_least(x, is_signed ? -beyond : 0));
  if (bits_of(to) <= x.mantissa()) {
    const Expr bits = truncate_to(type, at_most(floored, beyond - 1));
    return is_nibble(to) ? low_nibble(bits) : bits;
  }
  return select(x >= beyond, as_unsigned(type.max()),
                truncate_to(type, choose(x >= beyond, 0.0, floored)));
}

}  // namespace

Expr truncate_to(Type integer, const Real& value) {
  // Halide would drop a signed cast that an unsigned or narrower one follows; the inversions hide
  // it.
  const Expr whole = cast(integer.bits() < 32 ? Int(32) : integer, value.expr());
  return inverted(cast(UInt(integer.bits()), inverted(whole)));
}

Expr upper_half(const Real& value) { return cast<std::uint16_t>(value.bits() >> 16); }
Expr round_to_bf16(const Real& value) { return upper_half(with_carry_to_bf16(value)); }

Real widen(const Target& target, const Expr& value, Element type) {
  // A known value can choose cheaper code.
  if (const auto bits = Internal::as_const_uint(value))
    return Real(target, cast<float>(0)).constant(static_cast<double>(decode_float(type, *bits)));
  if (type == Element::BF16) return {target, reinterpret<float>(cast<std::uint32_t>(value) << 16)};
  return is_narrow_float(type) ? from_short_float(target, value, type) : Real(target, value);
}

Expr narrow(const Real& value, Element type) {
  if (bits_of(type) > 16)
    return (type == Element::F64 ? value.to_double() : value.to_single()).expr();
  const Real single = value.is_double() ? round_to_odd(value) : value;
  return type == Element::BF16 ? to_bf16(single) : to_short_float(single, type);
}

Expr convert(const Target& target, const Expr& value, Element from, Element to) {
  if (from == to) return value;
  if (is(from, Floating)) {
    const Real x = widen(target, value, from);
    if (to == Element::I1) return !equals(x, 0);
    return is(to, Floating) ? narrow(x, to) : float_to_integer(x, to);
  }
  if (from == Element::I1) {
    // A mask of bytes takes several shuffles to widen, and the bytes themselves take one.
    if (const auto* const test = value.as<Internal::NE>(); test != nullptr && to == Element::F32 &&
                                                           test->a.type() == UInt(8) &&
                                                           Internal::is_const_zero(test->b))
      return min(cast<float>(cast<std::int32_t>(test->a)), 1.0F);
    const Type word = UInt(8 * bytes_of(to));
    const Expr one = Internal::make_const(word, is(to, Floating) ? encode_float(to, 1) : 1);
    return reinterpret(carrier_of(to), select(value, one, Internal::make_zero(word)));
  }
  if (to == Element::I1) return value != 0;
  if (from == Element::I4) return convert(target, sign_extended(value), Element::I8, to);
  if (is_nibble(to)) return low_nibble(cast<std::uint8_t>(value));
  if (is(to, Floating)) return integer_to_float(target, value, from, to);
  return as_unsigned(is(from, Signed) ? cast(Int(bits_of(to)), as_signed(value))
                                      : cast(UInt(bits_of(to)), value));
}

}  // namespace stride0
