// Functions that CPU kernels call one element at a time.
#pragma once

#include <cstdint>

namespace stride0::runtime {

// clang-format off
enum class ComplexFunction : std::uint8_t {
  Exp, Expm1, Log, Log1p, Logistic, Sqrt, Rsqrt, Cbrt, Sin, Cos, Tan, Tanh, Sinh, Cosh, Asin, Acos,
  Atan, Asinh, Acosh, Atanh, Power, Atan2,
};
// clang-format on

}  // namespace stride0::runtime

extern "C" {
/// One part of a ComplexFunction of a + bi (and c + di), computed in extended precision.
double stride0_complex(int function, int part, double a, double b, double c, double d);
/// As lgamma, but without writing to the global signgam.
double stride0_lgamma(double x);
/// As fmod, of which LLVM may assume that it meets no NaN.
double stride0_fmod(double x, double y);
}
