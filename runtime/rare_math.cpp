#include "runtime/rare_math.h"

#include <cfenv>
#include <cmath>

namespace stride0::runtime {
namespace {

// C's complex type and functions, since std::complex would need libstdc++.
__extension__ using Complex = _Complex long double;

Complex make(long double real, long double imaginary) {
  Complex z = 0;
  __real__ z = real;
  __imag__ z = imaginary;
  return z;
}

Complex expm1_of(long double x, long double y) {
  if (y == 0) return make(expm1l(x), y);
  if (!(fabsl(x) < 1)) return __builtin_cexpl(make(x, y)) - 1;
  const long double half_sine = sinl(y / 2);
  return make(expm1l(x) * cosl(y) - 2 * half_sine * half_sine, expl(x) * sinl(y));
}

Complex log1p_of(long double x, long double y) {
  if (!(fabsl(x) < 0.5L && fabsl(y) < 1)) return __builtin_clogl(make(1 + x, y));
  // |1 + z|^2 - 1 cancels near the unit circle, so y's square is kept whole.
  const long double square = y * y;
  const long double excess = (2 * x + square) + (x * x + fmal(y, y, -square));
  return make(log1pl(excess) / 2, atan2l(y, 1 + x));
}

Complex evaluate(ComplexFunction function, Complex z, Complex w) {
  switch (function) {
    case ComplexFunction::Exp: return __builtin_cexpl(z);
    case ComplexFunction::Expm1: return expm1_of(__real__ z, __imag__ z);
    case ComplexFunction::Log: return __builtin_clogl(z);
    case ComplexFunction::Log1p: return log1p_of(__real__ z, __imag__ z);
    case ComplexFunction::Logistic: return 1 / (1 + __builtin_cexpl(-z));
    case ComplexFunction::Sqrt: return __builtin_csqrtl(z);
    case ComplexFunction::Rsqrt: return 1 / __builtin_csqrtl(z);
    case ComplexFunction::Cbrt: return z == 0 ? z : __builtin_cexpl(__builtin_clogl(z) / 3);
    case ComplexFunction::Sin: return __builtin_csinl(z);
    case ComplexFunction::Cos: return __builtin_ccosl(z);
    case ComplexFunction::Tan: return __builtin_ctanl(z);
    case ComplexFunction::Tanh: return __builtin_ctanhl(z);
    case ComplexFunction::Sinh: return __builtin_csinhl(z);
    case ComplexFunction::Cosh: return __builtin_ccoshl(z);
    case ComplexFunction::Asin: return __builtin_casinl(z);
    case ComplexFunction::Acos: return __builtin_cacosl(z);
    case ComplexFunction::Atan: return __builtin_catanl(z);
    case ComplexFunction::Asinh: return __builtin_casinhl(z);
    case ComplexFunction::Acosh: return __builtin_cacoshl(z);
    case ComplexFunction::Atanh: return __builtin_catanhl(z);
    case ComplexFunction::Power: return w == 0 || z == 1 ? make(1, 0) : __builtin_cpowl(z, w);
    case ComplexFunction::Atan2:
      return make(0, -1) * __builtin_clogl((w + make(0, 1) * z) / __builtin_csqrtl(w * w + z * z));
  }
  return z;
}

}  // namespace
}  // namespace stride0::runtime

double stride0_complex(int function, int part, double a, double b, double c, double d) {
  using namespace stride0::runtime;
  // Extended precision has a floating-point environment of its own.
  std::fenv_t saved;
  std::feholdexcept(&saved);
  std::fesetround(FE_TONEAREST);
  const Complex z = evaluate(static_cast<ComplexFunction>(function), make(a, b), make(c, d));
  const volatile auto result = static_cast<double>(part == 0 ? __real__ z : __imag__ z);
  std::fesetenv(&saved);
  return result;
}

double stride0_lgamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

double stride0_fmod(double x, double y) { return fmod(x, y); }
