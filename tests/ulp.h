// The error of our own math functions, in units in the last place.
#pragma once

#include "graph/ops.h"
#include "graph/tensor.h"

namespace stride0 {

constexpr Op own_unary_f32[] = {Op::Exp,      Op::Expm1, Op::Log,  Op::Log1p, Op::Tanh,
                                Op::Logistic, Op::Erf,   Op::Erfc, Op::Sin,   Op::Cos,
                                Op::Atan,     Op::Cbrt,  Op::Rsqrt};
constexpr Op own_unary_f64[] = {Op::Exp,  Op::Expm1,    Op::Log,  Op::Log1p,
                                Op::Tanh, Op::Logistic, Op::Rsqrt};
constexpr Op own_binary_f32[] = {Op::Power, Op::Atan2};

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
