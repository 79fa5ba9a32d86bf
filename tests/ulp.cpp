#include "tests/ulp.h"

#include <bit>
#include <cmath>

#include "tests/support.h"

namespace stride0 {
namespace {

template <typename T>
T exact(Op op, T x, T y) {
  switch (op) {
    case Op::Exp: return std::exp(x);
    case Op::Expm1: return std::expm1(x);
    case Op::Log: return std::log(x);
    case Op::Log1p: return std::log1p(x);
    case Op::Tanh: return std::tanh(x);
    case Op::Logistic: return 1 / (1 + std::exp(-x));
    case Op::Erf: return std::erf(x);
    case Op::Erfc: return std::erfc(x);
    case Op::Sin: return std::sin(x);
    case Op::Cos: return std::cos(x);
    case Op::Atan: return std::atan(x);
    case Op::Cbrt: return std::cbrt(x);
    case Op::Log2: return std::log2(x);
    case Op::Log10: return std::log10(x);
    case Op::Sinh: return std::sinh(x);
    case Op::Cosh: return std::cosh(x);
    case Op::Asinh: return std::asinh(x);
    case Op::Acosh: return std::acosh(x);
    case Op::Atanh: return std::atanh(x);
    case Op::Lgamma: return std::lgamma(x);
    case Op::Tan: return std::tan(x);
    case Op::Asin: return std::asin(x);
    case Op::Acos: return std::acos(x);
    case Op::Remainder: return std::fmod(x, y);
    case Op::Power:
      // In extended precision, glibc takes -2^63 for an odd number.
      return std::fabs(y) == 0x1p63 ? std::pow(std::fabs(x), y) : std::pow(x, y);
    case Op::Atan2: return std::atan2(x, y);
    default: return 1 / std::sqrt(x);
  }
}

std::unique_ptr<Executable> compile_op(Op op, Element type) {
  const std::string tensor = str("?x", name_of(type));
  const bool binary = info(op).arity == 2;
  return compile_text(one_op(str("stablehlo.", info(op).name, binary ? " %a0, %a1" : " %a0"),
                             std::vector(info(op).arity, tensor), tensor));
}

/// As ulp_error, but quick enough for billions of values.
double f32_error(float got, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (!std::isfinite(rounded) || !std::isfinite(got) || exact == 0)
    return ulp_error(Element::F32, got, exact);
  const auto power =
      std::bit_cast<double>(std::bit_cast<std::uint64_t>(exact) & 0x7FF0000000000000);
  return std::fabs(got - exact) / (std::max(power, 0x1p-126) * 0x1p-23);
}

}  // namespace

double ulp_error(Element type, long double got, long double exact) {
  if (std::isnan(exact) || std::isnan(got))
    return std::isnan(exact) && std::isnan(got) ? 0 : INFINITY;
  if (exact == 0 && got == 0) return std::signbit(exact) == std::signbit(got) ? 0 : INFINITY;
  // Infinity counts as the number after the largest.
  const int highest = exponent_bias(type) + (has_infinity(type) ? 0 : 1);
  const long double beyond = std::ldexp(1.0L, highest + 1);
  if (std::isinf(exact) && got != exact) return INFINITY;
  got = std::clamp(got, -beyond, beyond);
  exact = std::clamp(exact, -beyond, beyond);
  const int lowest = 1 - exponent_bias(type);
  const int exponent = exact == 0 ? lowest : std::clamp(std::ilogb(exact), lowest, highest);
  return static_cast<double>(std::ldexp(std::fabs(got - exact), info(type).mantissa - exponent));
}

WorstError sweep_f32(Op op, std::uint64_t step) {
  const std::unique_ptr<Executable> executable = compile_op(op, Element::F32);
  const Tensor input(Element::F32, {1 << 18});
  const std::span xs(reinterpret_cast<float*>(input.bytes().data()), input.count());
  WorstError worst;
  for (std::uint64_t bits = 0; bits < 1ULL << 32;) {
    for (float& x : xs)
      x = std::bit_cast<float>(static_cast<std::uint32_t>(std::exchange(bits, bits + step)));
    const Tensor output = executable->run({input})[0];
    const auto* const got = reinterpret_cast<const float*>(output.bytes().data());
    for (size_t i = 0; i < xs.size(); ++i) {
      const auto wanted = exact<double>(op, xs[i], 0);
      const bool plainly_right =
          (std::isnan(wanted) && std::isnan(got[i])) ||
          std::bit_cast<std::uint64_t>(double{got[i]}) == std::bit_cast<std::uint64_t>(wanted) ||
          (std::isinf(got[i]) && got[i] == static_cast<float>(wanted));
      if (const double error = plainly_right ? 0 : f32_error(got[i], wanted); error > worst.ulp)
        worst = {error, xs[i]};
    }
  }
  return worst;
}

WorstError sample(Op op, Element type, int64_t count) {
  Random random(count);
  std::vector<Tensor> inputs;
  for (int i = 0; i < info(op).arity; ++i) {
    const Tensor& input = inputs.emplace_back(random_tensor(type, {count}, random));
    // Half of the values spread evenly over the exponents where the functions change.
    for (int64_t at = 0; at < count; at += 2)
      input.set(
          at, {encode_float(type, std::ldexp(std::uniform_real_distribution<double>(-1, 1)(random),
                                             static_cast<int>(random() % 24) - 13))});
  }
  const Tensor output = compile_op(op, type)->run(inputs)[0];
  WorstError worst;
  for (int64_t i = 0; i < count; ++i) {
    const long double x = decode_float(type, inputs.front().at(i).real);
    const long double y = decode_float(type, inputs.back().at(i).real);
    // These go to the C library, which is less accurate near their zeros.
    if (op == Op::Lgamma && type == Element::F64 && x < 0) continue;
    const double error = ulp_error(type, decode_float(type, output.at(i).real), exact(op, x, y));
    if (error > worst.ulp) worst = {error, static_cast<double>(x), static_cast<double>(y)};
  }
  return worst;
}

}  // namespace stride0
