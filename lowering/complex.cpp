#include "lowering/complex.h"

#include "lowering/exponentials.h"
#include "lowering/trigonometry.h"
#include "runtime/rare_math.h"
#include "support/error.h"

namespace stride0 {
namespace {

using runtime::ComplexFunction;

struct Pair {
  Real x;
  Real y;
  [[nodiscard]] Number number() const { return {x.expr(), y.expr()}; }
  [[nodiscard]] Pair times(const Real& factor) const { return {x * factor, y * factor}; }
  [[nodiscard]] Pair to_double() const { return {x.to_double(), y.to_double()}; }
  [[nodiscard]] Pair to_type_of(const Real& like) const {
    return {x.to_type_of(like), y.to_type_of(like)};
  }
};

Pair choose(const Expr& condition, const Pair& a, const Pair& b) {
  return {choose(condition, a.x, b.x), choose(condition, a.y, b.y)};
}
Expr equals(const Pair& a, const Pair& b) { return equals(a.x, b.x) && equals(a.y, b.y); }
Expr precedes(const Pair& a, const Pair& b) { return a.x < b.x || (equals(a.x, b.x) && a.y < b.y); }
Expr is_infinite(const Real& a) { return equals(magnitude(a), INFINITY); }
Expr is_finite(const Pair& z) { return magnitude(z.x) < INFINITY && magnitude(z.y) < INFINITY; }

/// In f64.
Real modulus(const Pair& z) {
  if (z.x.is_double()) return library_call("hypot", {z.x, z.y});
  const Pair wide = z.to_double();
  return choose(is_infinite(z.x) || is_infinite(z.y), INFINITY,
                square_root(wide.x * wide.x + wide.y * wide.y));
}

/// A power of two that loses no bit of `z`, and keeps sums and products of its parts in range.
Real safe_factor(const Pair& z) {
  const Real x = magnitude(z.x);
  const Real y = magnitude(z.y);
  return choose(x > 0x1p900 && y > 0x1p900, 0.25,
                choose(x < 0x1p-900 && y < 0x1p-900, 0x1p200, x.constant(1)));
}

/// Smith's method, and C's rules for zeros and infinities.
Pair divide_in_range(const Pair& dividend, const Pair& divisor) {
  const auto [a, b] = dividend;
  const auto [c, d] = divisor;
  const Expr flat = magnitude(c) >= magnitude(d);
  const Real large = choose(flat, c, d);
  const Real small = choose(flat, d, c);
  const Real ratio = small / large;
  const Real scale = large + small * ratio;
  const Pair plain = {choose(flat, a + b * ratio, a * ratio + b) / scale,
                      choose(flat, b - a * ratio, b * ratio - a) / scale};

  const auto unit = [](const Real& part) {
    return with_sign(choose(is_infinite(part), 1.0, part.constant(0)), part);
  };
  const Real infinity = with_sign(c.constant(INFINITY), c);
  Pair limit = choose(equals(c, 0) && equals(d, 0), Pair{a * infinity, b * infinity}, plain);
  limit = choose(
      (is_infinite(a) || is_infinite(b)) && is_finite({c, d}) && !equals(large, 0),
      Pair{(unit(a) * c + unit(b) * d) * INFINITY, (unit(b) * c - unit(a) * d) * INFINITY}, limit);
  limit = choose((is_infinite(c) || is_infinite(d)) && is_finite({a, b}),
                 Pair{(a * unit(c) + b * unit(d)) * 0.0, (b * unit(c) - a * unit(d)) * 0.0}, limit);
  return choose(is_nan(plain.x) && is_nan(plain.y), limit, plain);
}

Pair divide(const Pair& dividend, const Pair& divisor) {
  if (!dividend.x.is_double())
    return divide_in_range(dividend.to_double(), divisor.to_double()).to_type_of(dividend.x);
  const Real above = safe_factor(dividend);
  const Real below = safe_factor(divisor);
  return divide_in_range(dividend.times(above), divisor.times(below)).times(below / above);
}

Pair square(const Pair& z) {
  const Expr cancels = is_finite(z) && equals(magnitude(z.x), magnitude(z.y));
  return {choose(cancels, 0.0, (z.x - z.y) * (z.x + z.y)), z.x * z.y * 2};
}

Pair sign(const Pair& z) {
  const Real size = modulus(z);
  return choose(equals(size, 0), z,
                Pair{z.x.to_double() / size, z.y.to_double() / size}.to_type_of(z.x));
}

Pair exponential_on_gpu(const Pair& z) {
  const auto [x, y] = z.to_double();
  const Real size = math::exp(x);
  return Pair{size * math::cos(y), choose(equals(y, 0), y, size * math::sin(y))}.to_type_of(z.x);
}

Pair call_runtime(Op op, const Pair& a, const Pair& b) {
  static const std::map<Op, ComplexFunction> functions = {
#define STRIDE0_SAME(name) {Op::name, ComplexFunction::name}
      STRIDE0_SAME(Exp),      STRIDE0_SAME(Expm1), STRIDE0_SAME(Log),   STRIDE0_SAME(Log1p),
      STRIDE0_SAME(Logistic), STRIDE0_SAME(Sqrt),  STRIDE0_SAME(Rsqrt), STRIDE0_SAME(Cbrt),
      STRIDE0_SAME(Sin),      STRIDE0_SAME(Cos),   STRIDE0_SAME(Tan),   STRIDE0_SAME(Tanh),
      STRIDE0_SAME(Sinh),     STRIDE0_SAME(Cosh),  STRIDE0_SAME(Asin),  STRIDE0_SAME(Acos),
      STRIDE0_SAME(Atan),     STRIDE0_SAME(Asinh), STRIDE0_SAME(Acosh), STRIDE0_SAME(Atanh),
      STRIDE0_SAME(Power),    STRIDE0_SAME(Atan2),
#undef STRIDE0_SAME
  };
  if (a.x.target().has_gpu_feature()) {
    if (op == Op::Exp) return exponential_on_gpu(a);
    refuse("'", info(op).name, "' of complex numbers is supported only on the CPU");
  }
  const auto part = [&](int which) {
    using Halide::Internal::Call;
    const std::vector<Expr> arguments = {static_cast<int>(functions.at(op)),
                                         which,
                                         a.x.to_double().expr(),
                                         a.y.to_double().expr(),
                                         b.x.to_double().expr(),
                                         b.y.to_double().expr()};
    return a.x.with(Call::make(Halide::Float(64), "stride0_complex", arguments, Call::PureExtern))
        .to_type_of(a.x);
  };
  return {part(0), part(1)};
}

}  // namespace

Number lower_complex_op(const Halide::Target& target, Op op, const Number& first,
                        const Number& second) {
  const Pair a{{target, first.real}, {target, first.imaginary}};
  const Pair b{{target, second.real}, {target, second.imaginary}};
  switch (op) {
    case Op::Add: return Pair{a.x + b.x, a.y + b.y}.number();
    case Op::Subtract: return Pair{a.x - b.x, a.y - b.y}.number();
    case Op::Multiply: return Pair{a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}.number();
    case Op::Divide: return divide(a, b).number();
    case Op::Negate: return Pair{-a.x, -a.y}.number();
    case Op::Square: return square(a).number();
    case Op::Sign: return sign(a).number();
    case Op::Minimum: return choose(precedes(a, b), a, b).number();
    case Op::Maximum: return choose(precedes(b, a), a, b).number();
    case Op::Abs: return {modulus(a).to_type_of(a.x).expr(), {}};
    case Op::Real: return {first.real, {}};
    case Op::Imag: return {first.imaginary, {}};
    case Op::Equal: return {equals(a, b), {}};
    case Op::NotEqual: return {!equals(a, b), {}};
    case Op::Less: return {precedes(a, b), {}};
    case Op::LessEqual: return {precedes(a, b) || equals(a, b), {}};
    default: return call_runtime(op, a, b).number();
  }
}

}  // namespace stride0
