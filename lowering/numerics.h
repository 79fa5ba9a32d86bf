// StableHLO's scalar ops as Halide expressions. An i1 is a Bool, and f32 and f64 are themselves.
// Every other real type travels as its unsigned bits: Halide assumes that signed integers never
// overflow, and its 16-bit floats lose NaNs.
#pragma once

#include "graph/ops.h"
#include "lowering/real.h"

namespace stride0 {

/// `imaginary` is defined only for complex types.
struct Number {
  Expr real;
  Expr imaginary;
};

Halide::Type carrier_of(Element element);

/// `type` is the last operand's.
Number lower_op(const Halide::Target& target, Op op, Element type, Element result,
                const std::vector<Number>& operands);

// The parts of lower_op.
Expr lower_integer_op(const Halide::Target& target, Op op, Element type, const Expr& a,
                      const Expr& b);
Real lower_float_op(Op op, const Real& a, const Real& b);
Expr lower_comparison(Op op, const Real& a, const Real& b);
Number lower_complex_op(const Halide::Target& target, Op op, const Number& a, const Number& b);
Expr convert(const Halide::Target& target, const Expr& value, Element from, Element to);
/// A 16-bit float as an f32; a wider one as it is.
Real widen(const Halide::Target& target, const Expr& value, Element type);
/// Rounds once.
Expr narrow(const Real& value, Element type);

/// The bits of a float in the integer type's range, rounded toward zero.
Expr truncate_to(Halide::Type integer, const Real& value);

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

}  // namespace stride0
