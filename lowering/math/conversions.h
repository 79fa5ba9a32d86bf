// Conversions between real types. Each rounds once; out of range, an integer saturates, and NaN is
// 0.
#pragma once

#include "lowering/math/number.h"

namespace stride0 {

/// In PTX: rounds an f32 to the nearest one that is a bf16.
constexpr const char* to_bf16_function = "stride0_to_bf16";

Expr convert(const Halide::Target& target, const Expr& value, Element from, Element to);
/// A narrow float as an f32; a wider one as it is.
Real widen(const Halide::Target& target, const Expr& value, Element type);
/// Rounds once.
Expr narrow(const Real& value, Element type);

/// The bits of a float in the integer type's range, rounded toward zero.
Expr truncate_to(Halide::Type integer, const Real& value);

/// As `narrow` to bf16, for a value that is one already.
Expr upper_half(const Real& value);
/// As `narrow`, where a NaN's lower half is 0. A CPU's arithmetic on bf16 values leaves it so.
Expr round_to_bf16(const Real& value);

}  // namespace stride0
