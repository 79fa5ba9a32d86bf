#include "runtime/cpu/rare_math.h"

#include <cfenv>
#include <cmath>
#include <numbers>

namespace stride0::runtime {
namespace {

// C's complex type and functions, since std::complex would need libstdc++.
__extension__ using Complex = _Complex long double;

constexpr long double right_angle = std::numbers::pi_v<long double> / 2;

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

Complex logistic_of(long double x, long double y) {
  if (!(fabsl(x) < 1)) return 1 / (1 + __builtin_cexpl(make(-x, -y)));
  // 1 + e^-z cancels near the poles, unless it is written with half the angle.
  const long double half_cosine = cosl(y / 2);
  return 1 / make(2 * half_cosine * half_cosine + expm1l(-x) * cosl(y), -expl(-x) * sinl(y));
}

bool is_finite(Complex z) { return std::isfinite(__real__ z) && std::isfinite(__imag__ z); }

/// z times i to the power of `quarters`, exactly.
Complex turned(Complex z, long quarters) {
  for (long i = 0; i < (quarters & 3); ++i) z = make(-__imag__ z, __real__ z);
  return z;
}

/// Right angles are counted apart from the rest of the angle. A rounded pi would give the square of
/// a negative number an imaginary part, which may even overflow.
Complex power_of(Complex z, Complex w) {
  if (w == 0 || z == 1) return 1;
  if (z == 0 || !is_finite(z) || !is_finite(w)) return __builtin_cpowl(z, w);
  const long nearest_axis = lroundl(__builtin_cargl(z) / right_angle);
  const Complex near_axis = turned(z, -nearest_axis);
  const Complex logarithm = __builtin_clogl(near_axis);
  const bool diagonal = __real__ near_axis == fabsl(__imag__ near_axis);
  const long double quarters = nearest_axis + (diagonal ? copysignl(0.5L, __imag__ near_axis) : 0);
  Complex exponent = w * (diagonal ? make(__real__ logarithm, 0) : logarithm);
  if (quarters == 0) return __builtin_cexpl(exponent);
  const long double turn = remainderl(__real__ w * quarters, 4);
  exponent += right_angle * make(-__imag__ w * quarters, turn - roundl(turn));
  return turned(__builtin_cexpl(exponent), lroundl(turn));
}

/// a * b + c * d, accurate however much cancels.
long double sum_of_products(long double a, long double b, long double c, long double d) {
  const long double rounded = c * d;
  return fmal(a, b, rounded) + fmal(c, d, -rounded);
}

/// -i log(u / sqrt(u v)) for u = w + iz and v = w - iz, where z = a + bi and w = c + di. Only the
/// branch is taken from that quotient, which is too near 1 for a small result.
Complex atan2_of(long double a, long double b, long double c, long double d) {
  if (b == 0 && d == 0) return atan2l(a, c);
  const Complex u = make(c - b, d + a);
  const Complex v = make(c + b, d - a);
  const long double excess = 4 * sum_of_products(b, c, -a, d);  // |v|^2 - |u|^2
  const long double least = fminl(__real__(u * ~u), __real__(v * ~v));
  long double angle = atan2l(2 * sum_of_products(a, c, b, d), __real__(u * ~v)) / 2;
  const Complex root = __builtin_csqrtl(make(__real__(u * v), 2 * sum_of_products(a, b, c, d)));
  const long double rough = __builtin_cargl(u * ~root);
  if (fabsl(rough - angle) > right_angle)
    angle += copysignl(2 * right_angle, angle == 0 ? rough : -angle);
  return make(angle, copysignl(log1pl(fabsl(excess) / least) / 4, excess));
}

Complex evaluate(ComplexFunction function, Complex z, Complex w) {
  switch (function) {
    case ComplexFunction::Exp: return __builtin_cexpl(z);
    case ComplexFunction::Expm1: return expm1_of(__real__ z, __imag__ z);
    case ComplexFunction::Log: return __builtin_clogl(z);
    case ComplexFunction::Log1p: return log1p_of(__real__ z, __imag__ z);
    case ComplexFunction::Logistic: return logistic_of(__real__ z, __imag__ z);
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
    case ComplexFunction::Power: return power_of(z, w);
    case ComplexFunction::Atan2: return atan2_of(__real__ z, __imag__ z, __real__ w, __imag__ w);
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
