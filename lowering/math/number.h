// How a scalar travels through Halide. An i1 is a Bool, and f32 and f64 are themselves. Every other
// real type travels as its unsigned bits: Halide assumes that signed integers never overflow, and
// its 16-bit floats lose NaNs. A 4-bit integer is the low half of a byte whose high half is zero.
#pragma once

#include "graph/ir/element.h"
#include "lowering/math/real.h"

namespace stride0 {

/// `imaginary` is defined only for complex types.
struct Number {
  Expr real;
  Expr imaginary;
};

inline Halide::Type carrier_of(Element element) {
  if (element == Element::I1) return Halide::Bool();
  const int bits = 8 * bytes_of(part_of(element));
  return is(element, Inexact) && bits > 16 ? Halide::Float(bits) : Halide::UInt(bits);
}

/// Halide simplifies the operand of its own ~ twice, which is exponential in a chain.
inline Expr inverted(const Expr& bits) {
  return bits ^ Halide::Internal::make_const(bits.type(), -1);
}
inline Expr as_signed(const Expr& bits) {
  return Halide::cast(Halide::Int(bits.type().bits()), bits);
}
inline Expr as_unsigned(const Expr& value) {
  return Halide::cast(Halide::UInt(value.type().bits()), value);
}

inline Expr low_nibble(const Expr& byte) { return byte & Expr(std::uint8_t{0x0F}); }
/// The i8 that equals an i4.
inline Expr sign_extended(const Expr& nibble) {
  return opaque((nibble ^ Expr(std::uint8_t{0x08})) + Expr(std::uint8_t{0xF8}));
}

}  // namespace stride0
