// What each scalar op means. Inexact functions are computed in extended precision and rounded once.
#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>
#include <utility>

#include "graph/reference/reference.h"

namespace stride0 {
namespace {

using std::uint64_t;
using Real = long double;
using Complex = std::complex<Real>;
__extension__ using Wide = __int128;

constexpr Real pi = std::numbers::pi_v<Real>;
// B(2), B(4), ...
constexpr Real bernoulli[] = {1.0L / 6,  -1.0L / 30,     1.0L / 42, -1.0L / 30,
                              5.0L / 66, -691.0L / 2730, 7.0L / 6};

Real erf_inv(Real y) {
  if (!(std::fabs(y) < 1)) return std::fabs(y) == 1 ? y * INFINITY : NAN;
  // Newton's method from below, where erf is concave, cannot overshoot.
  const Real size = std::fabs(y);
  Real x = 0;
  for (int i = 0; i < 100; ++i)
    x += (size < 0.5L ? size - std::erf(x) : std::erfc(x) - (1 - size)) * std::exp(x * x) *
         std::sqrt(pi) / 2;
  return std::copysign(x, y);
}

Real digamma(Real x) {
  if (x <= 0)
    return x == std::floor(x) ? NAN : digamma(1 - x) - pi / std::tan(pi * (x - std::round(x)));
  Real sum = 0;
  while (x < 30) sum -= 1 / x++;
  for (int k = 1; k <= std::ssize(bernoulli); ++k)
    sum -= bernoulli[k - 1] / (2 * k * std::pow(x, 2 * k));
  return sum + std::log(x) - 1 / (2 * x);
}

Real bessel_i1e(Real x) {
  if (x == 0 || std::isnan(x)) return x;
  const Real size = std::fabs(x);
  if (size < 500) return std::copysign(std::cyl_bessel_i(1.0L, size) * std::exp(-size), x);
  Real sum = 1;
  Real term = 1;
  for (int k = 1; k < 12; ++k) sum += term *= ((2 * k - 1) * (2 * k - 1) - 4) / (8 * k * size);
  return std::copysign(sum / std::sqrt(2 * pi * size), x);
}

Real zeta(Real s, Real q) {
  if (s == 1) return INFINITY;
  if (!(s > 1) || (q <= 0 && s != std::floor(s))) return NAN;
  if (q <= 0 && q == std::floor(q)) return std::fmod(s, 2) == 0 ? INFINITY : NAN;
  Real sum = 0;
  for (int k = 0; k < 200; ++k, ++q) sum += std::pow(q, -s);
  const Real last = std::pow(q, -s);
  Real factor = s * last / (2 * q);
  for (int k = 1; k <= std::ssize(bernoulli) && last != 0; ++k) {
    sum += bernoulli[k - 1] * factor;
    factor *= (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * q * q);
  }
  return sum + std::pow(q, 1 - s) / (s - 1) + last / 2;
}

Real polygamma(Real n, Real x) {
  if (!(n >= 0) || n != std::floor(n)) return NAN;
  return n == 0 ? digamma(x)
                : (std::fmod(n, 2) == 0 ? -1 : 1) * std::tgamma(n + 1) * zeta(n + 1, x);
}

/// The functions that real and complex numbers share.
template <typename T>
T analytic(Op op, T x, T y) {
  switch (op) {
    case Op::Rsqrt: return Real{1} / std::sqrt(x);
    case Op::Sqrt: return std::sqrt(x);
    case Op::Power: return y == T{0} ? T{1} : std::pow(x, y);
    case Op::Exp: return std::exp(x);
    case Op::Log: return std::log(x);
    case Op::Logistic: return Real{1} / (Real{1} + std::exp(-x));
    case Op::Tanh: return std::tanh(x);
    case Op::Sin: return std::sin(x);
    case Op::Cos: return std::cos(x);
    case Op::Tan: return std::tan(x);
    case Op::Asin: return std::asin(x);
    case Op::Acos: return std::acos(x);
    case Op::Atan: return std::atan(x);
    case Op::Sinh: return std::sinh(x);
    case Op::Cosh: return std::cosh(x);
    case Op::Asinh: return std::asinh(x);
    case Op::Acosh: return std::acosh(x);
    case Op::Atanh: return std::atanh(x);
    default: throw std::logic_error("the reference evaluator lacks an op");
  }
}

Real on_floats(Op op, Real x, Real y) {
  // Rounding to double and then to a narrower type is harmless for these; from extended to double
  // it is not.
  const auto a = static_cast<double>(x);
  const auto b = static_cast<double>(y);
  switch (op) {
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::Divide: return a / b;
    case Op::Square: return a * a;
    case Op::Sqrt: return std::sqrt(a);
    case Op::Remainder: return std::fmod(a, b);
    // glibc's powl gets the sign of huge exponents wrong for an infinite base.
    case Op::Power: return std::isinf(x) ? std::pow(a, b) : std::pow(x, y);
    case Op::Minimum: return std::isnan(x) || x < y || (x == y && std::signbit(x)) ? x : y;
    case Op::Maximum: return std::isnan(x) || x > y || (x == y && !std::signbit(x)) ? x : y;
    case Op::Sign: return x == 0 || std::isnan(x) ? x : std::copysign(1.0L, x);
    case Op::Real: return x;
    case Op::Imag: return 0;
    case Op::Floor: return std::floor(x);
    case Op::Ceil: return std::ceil(x);
    case Op::RoundEven: return std::nearbyint(x);
    case Op::RoundAway: return std::round(x);
    case Op::Cbrt: return std::cbrt(x);
    case Op::Expm1: return std::expm1(x);
    case Op::Log1p: return std::log1p(x);
    case Op::Log2: return std::log2(x);
    case Op::Log10: return std::log10(x);
    case Op::Atan2: return std::atan2(x, y);
    case Op::Erf: return std::erf(x);
    case Op::Erfc: return std::erfc(x);
    case Op::ErfInv: return erf_inv(x);
    case Op::Lgamma: return std::lgamma(x);
    case Op::Digamma: return digamma(x);
    case Op::BesselI1e: return bessel_i1e(x);
    case Op::Zeta: return zeta(x, y);
    case Op::Polygamma: return polygamma(x, y);
    default: return analytic(op, x, y);
  }
}

bool precedes(Complex x, Complex y) {
  return x.real() < y.real() || (x.real() == y.real() && x.imag() < y.imag());
}

/// The real part of x times the conjugate of y, however much cancels.
Real inner_product(Complex x, Complex y) {
  const Real last = x.imag() * y.imag();
  return std::fma(x.real(), y.real(), last) + std::fma(x.imag(), y.imag(), -last);
}

/// C's division settles infinities and the signs of zeros, but lets a small part lose digits.
Complex complex_divide(Complex x, Complex y) {
  const Complex rough = x / y;
  const auto part = [&](Complex direction, Real otherwise) {
    const Real exact = inner_product(x, direction) / inner_product(y, y);
    return std::isnormal(exact) ? exact : otherwise;
  };
  return {part(y, rough.real()), part({-y.imag(), y.real()}, rough.imag())};
}

Complex times_i(Complex z, int times) {
  return times % 4 == 0 ? z : times_i({-z.imag(), z.real()}, times - 1);
}

/// The angle is kept as a number of right angles and a rest, so that a part that is zero stays so.
Complex complex_power(Complex x, Complex y) {
  if (x == Complex{1}) return 1;
  if (x == Complex{} || y == Complex{} || !std::isfinite(std::abs(x) + std::abs(y)))
    return analytic(Op::Power, x, y);
  Real quarters = std::round(std::arg(x) / (pi / 2));
  Real rest = std::arg(times_i(x, -static_cast<int>(quarters)));
  if (std::fabs(x.real()) == std::fabs(x.imag()))
    quarters += std::copysign(0.5L, std::exchange(rest, 0));
  const Real log_size = std::log(x).real();
  const Real iteration = std::fmod(y.real() * quarters, 4);
  const Real angle =
      (iteration - std::round(iteration)) * pi / 2 + y.real() * rest + y.imag() * log_size;
  return times_i(std::exp(Complex(y.real() * log_size - y.imag() * std::arg(x), angle)),
                 static_cast<int>(std::round(iteration)));
}

Complex complex_atan2(Complex y, Complex x) {
  if (x.imag() == 0 && y.imag() == 0) return std::atan2(y.real(), x.real());
  const Complex i(0, 1);
  const Complex squares(((x + i * y) * (x - i * y)).real(), (x * x + y * y).imag());
  const Complex angle = -i * std::log((x + i * y) / std::sqrt(squares));
  // Near -1, the quotient may have been rounded across the logarithm's cut.
  if (std::fabs(angle.real()) > 3)
    return {std::copysign(angle.real(), -inner_product(x, y)), angle.imag()};
  // The logarithm of a number near 1 has lost digits.
  return std::abs(angle) < 0.5L ? std::atan(y / x) : angle;
}

Complex on_complex(Op op, Element part, Complex x, Complex y) {
  const auto rounded = [&](Op real_op, Real a, Real b) {
    return decode_float(part, encode_float(part, on_floats(real_op, a, b)));
  };
  switch (op) {
    case Op::Add:
    case Op::Subtract: return {rounded(op, x.real(), y.real()), rounded(op, x.imag(), y.imag())};
    case Op::Multiply:
      return {
          rounded(Op::Subtract, rounded(op, x.real(), y.real()), rounded(op, x.imag(), y.imag())),
          rounded(Op::Add, rounded(op, x.real(), y.imag()), rounded(op, x.imag(), y.real()))};
    case Op::Divide: return complex_divide(x, y);
    case Op::Power: return complex_power(x, y);
    case Op::Square: return x * x;
    case Op::Minimum: return precedes(x, y) ? x : y;
    case Op::Maximum: return precedes(y, x) ? x : y;
    case Op::Abs: return std::abs(x);
    case Op::Sign: return x == Complex{} ? x : x / std::abs(x);
    case Op::Real: return x.real();
    case Op::Imag: return x.imag();
    case Op::Cbrt: return x == Complex{} ? x : std::exp(std::log(x) / 3.0L);
    case Op::Expm1:
      return std::abs(x) < 1 ? 2.0L * std::exp(x / 2.0L) * std::sinh(x / 2.0L) : std::exp(x) - 1.0L;
    case Op::Log1p:
      return std::abs(x) < 0.5L ? 2.0L * std::atanh(x / (2.0L + x)) : std::log(1.0L + x);
    case Op::Atan2: return complex_atan2(x, y);
    case Op::Logistic:
      // 1 + e^-x would cancel near the poles.
      return std::fabs(x.real()) < 1 ? std::exp(x / 2.0L) / (2.0L * std::cosh(x / 2.0L))
                                     : analytic(op, x, y);
    default: return analytic(op, x, y);
  }
}

/// Division by zero and over-wide shifts, which the specification leaves open, follow XLA's CPU.
Wide on_integers(Op op, Element type, Wide a, Wide b) {
  const int width = bits_of(type);
  const uint64_t bits = encode_integer(type, a);
  const uint64_t shift = encode_integer(type, b);
  const bool in_range = std::cmp_less(shift, width);
  switch (op) {
    case Op::Add: return width == 1 ? a | b : a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply:
      return static_cast<uint64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
    case Op::Square: return on_integers(Op::Multiply, type, a, a);
    case Op::Divide: return b == 0 ? -1 : a / b;
    case Op::Remainder: return b == 0 ? a : a % b;
    case Op::Power: {
      if (b < 0) return a == 1 || a == -1 ? on_integers(op, type, a, -b) : 0;
      if (b == 0) return 1;
      const Wide half = on_integers(Op::Square, type, on_integers(op, type, a, b / 2), 0);
      return b % 2 == 0 ? half : on_integers(Op::Multiply, type, half, a);
    }
    case Op::Minimum: return std::min(a, b);
    case Op::Maximum: return std::max(a, b);
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Not: return ~a;
    case Op::Negate: return -a;
    case Op::Abs: return a < 0 ? -a : a;
    case Op::Sign: return std::clamp<Wide>(a, -1, 1);
    case Op::ShiftLeft: return in_range ? bits << shift : 0;
    case Op::ShiftRightLogical: return in_range ? bits >> shift : 0;
    case Op::ShiftRightArithmetic:
      return decode_integer(integer_type(width, Signed), bits) >> (in_range ? shift : 63);
    case Op::Popcount: return std::popcount(bits);
    case Op::LeadingZeros: return std::countl_zero(bits) - (64 - width);
    default: throw std::logic_error("the reference evaluator lacks an op");
  }
}

Wide to_integer(Element type, Bits bits) {
  return is(type, Signed) ? Wide{decode_integer(type, bits.real)} : Wide{bits.real};
}

/// Exact: extended precision holds every 64-bit integer.
Complex to_complex(Element type, Bits bits) {
  if (is(type, Logical)) return static_cast<Real>(to_integer(type, bits));
  return {decode_float(part_of(type), bits.real), decode_float(part_of(type), bits.imaginary)};
}

Bits from_complex(Element type, Complex value) {
  return {encode_float(part_of(type), value.real()),
          is(type, ComplexKind) ? encode_float(part_of(type), value.imag()) : 0};
}

Bits convert(Element from, Element to, Bits bits) {
  const Complex value = to_complex(from, bits);
  if (to == Element::I1) return {value.real() != 0};
  if (is(to, Inexact)) return from_complex(to, value);
  if (is(from, Logical)) return {encode_integer(to, to_integer(from, bits))};
  if (std::isnan(value.real())) return {};
  const Real range = std::ldexp(1.0L, bits_of(to) - (is(to, Signed) ? 1 : 0));
  return {encode_integer(
      to, static_cast<Wide>(std::clamp(value.real(), is(to, Signed) ? -range : 0, range - 1)))};
}

/// The ops that long reductions are made of, without the detour through extended precision.
template <typename Float, typename Word>
std::optional<Bits> on_native_floats(Op op, Bits a, Bits b) {
  const auto x = std::bit_cast<Float>(static_cast<Word>(a.real));
  const auto y = std::bit_cast<Float>(static_cast<Word>(b.real));
  switch (op) {
    case Op::Add: return Bits{std::bit_cast<Word>(x + y)};
    case Op::Subtract: return Bits{std::bit_cast<Word>(x - y)};
    case Op::Multiply: return Bits{std::bit_cast<Word>(x * y)};
    case Op::Divide: return Bits{std::bit_cast<Word>(x / y)};
    case Op::Minimum: return std::isnan(x) || x < y || (x == y && std::signbit(x)) ? a : b;
    case Op::Maximum: return std::isnan(x) || x > y || (x == y && !std::signbit(x)) ? a : b;
    case Op::Equal: return Bits{x == y};
    case Op::NotEqual: return Bits{x != y};
    case Op::Less: return Bits{x < y};
    case Op::LessEqual: return Bits{x <= y};
    default: return std::nullopt;
  }
}

}  // namespace

Bits evaluate_op(Op op, Element type, Element result, std::span<const Bits> operands) {
  const Bits a = operands.front();
  const Bits b = operands.back();
  if (op == Op::Select) return operands[a.real != 0 ? 1 : 2];
  if (op == Op::Convert) return convert(type, result, a);
  if (op == Op::MultiplyAdd) {
    const auto number = [&](int i) {
      return static_cast<double>(to_complex(type, operands[i]).real());
    };
    // Narrower types are computed as f32.
    return from_complex(result, type == Element::F64 ? std::fma(number(0), number(1), number(2))
                                                     : std::fma(static_cast<float>(number(0)),
                                                                static_cast<float>(number(1)),
                                                                static_cast<float>(number(2))));
  }
  if (type == Element::F32 || type == Element::F64) {
    const std::optional<Bits> native = type == Element::F32
                                           ? on_native_floats<float, std::uint32_t>(op, a, b)
                                           : on_native_floats<double, uint64_t>(op, a, b);
    if (native) return *native;
  }
  const Complex x = to_complex(type, a);
  const Complex y = to_complex(type, b);
  const uint64_t sign = uint64_t{1} << (bits_of(part_of(type)) - 1);
  switch (op) {
    case Op::Bitcast: return a;
    case Op::Complex: return {a.real, b.real};
    case Op::Equal: return {x == y};
    case Op::NotEqual: return {x != y};
    case Op::Less: return {precedes(x, y)};
    case Op::LessEqual: return {precedes(x, y) || x == y};
    case Op::IsFinite: return {std::isfinite(x.real())};
    default: break;
  }
  if (is(type, Logical))
    return {encode_integer(type, on_integers(op, type, to_integer(type, a), to_integer(type, b)))};
  if (op == Op::Negate) return {a.real ^ sign, is(type, ComplexKind) ? a.imaginary ^ sign : 0};
  if (is(type, ComplexKind)) return from_complex(result, on_complex(op, part_of(type), x, y));
  return op == Op::Abs ? Bits{a.real & ~sign}
                       : from_complex(result, on_floats(op, x.real(), y.real()));
}

}  // namespace stride0
