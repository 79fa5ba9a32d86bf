// The error of our own math functions, in units in the last place.
#pragma once

#include "graph/ir/ops.h"
#include "graph/ir/tensor.h"

namespace stride0 {

/// In both f32 and f64.
constexpr Op own_unary[] = {Op::Exp,      Op::Expm1, Op::Log,  Op::Log1p,  Op::Log2,  Op::Log10,
                            Op::Sinh,     Op::Cosh,  Op::Tanh, Op::Asinh,  Op::Acosh, Op::Atanh,
                            Op::Logistic, Op::Erf,   Op::Erfc, Op::Lgamma, Op::Sin,   Op::Cos,
                            Op::Tan,      Op::Asin,  Op::Acos, Op::Atan,   Op::Cbrt,  Op::Rsqrt};
constexpr Op own_binary[] = {Op::Power, Op::Atan2, Op::Remainder};

struct WorstError {
  double ulp = 0;  // infinite for a wrong NaN, infinity or sign of zero
  double x = 0;
  double y = 0;
};

/// Over every `step`-th bit pattern, against the C library's f64 function.
WorstError sweep_f32(Op op, std::uint64_t step);
/// Over random operands, against the C library's function in extended precision.
WorstError sample(Op op, Element type, int64_t count);

/// The distance from `exact`, in steps of `type` at that size.
double ulp_error(Element type, long double got, long double exact);

}  // namespace stride0
