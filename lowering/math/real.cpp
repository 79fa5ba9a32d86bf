#include "lowering/math/real.h"

#include <bit>
#include <numbers>

namespace stride0 {
namespace {

using Halide::Target;
using Halide::Internal::Call;

Expr strict(Call::IntrinsicOp op, const Real& a, const RealOperand& b, bool compares = false) {
  return opaque(Call::make(compares ? Halide::Bool() : a.expr().type(), op,
                           {a.expr(), b.like(a).expr()}, Call::PureIntrinsic));
}

Real call(const std::string& name, const std::vector<Real>& arguments) {
  std::vector<Expr> values;
  values.reserve(arguments.size());
  for (const Real& argument : arguments) values.push_back(argument.expr());
  return arguments[0].with(Call::make(values[0].type(), name, values, Call::PureExtern));
}

bool on_cuda(const Real& a) { return a.target().has_feature(Target::CUDA); }

/// Otherwise Halide tells LLVM that a cast never meets an infinity, a NaN or a zero's sign.
bool casts_are_strict(const Real& a) {
  return a.target().has_feature(Target::StrictFloat) || a.target().has_gpu_feature();
}

/// Only in code that stride0 finishes itself do LLVM's intrinsics take whole vectors.
bool has_intrinsics(const Real& a) {
  return a.target().has_feature(Target::StrictFloat) && !a.target().has_gpu_feature();
}

bool fuses(const Real& a) {
  const Target& target = a.target();
  return target.has_gpu_feature() ||
         (has_intrinsics(a) && (target.has_feature(Target::FMA) || target.arch == Target::ARM));
}

/// Every processor that fuses also rounds in one instruction.
bool rounds_by_intrinsic(const Real& a) { return on_cuda(a) || (has_intrinsics(a) && fuses(a)); }

/// Halide's CUDA back end fuses, approximates and flushes subnormals; these instructions never do.
Real rounded_on_cuda(const std::string& op, const std::vector<Real>& arguments) {
  return call("llvm.nvvm." + op + (arguments[0].is_double() ? ".rn.d" : ".rn.f"), arguments);
}

/// Within a unit in the last place.
Real rough_reciprocal(const Real& a) { return call("llvm.nvvm.rcp.approx.ftz.f", {a}); }

Real llvm_intrinsic(const std::string& name, const std::vector<Real>& arguments) {
  return call("llvm." + name + (arguments[0].is_double() ? ".f64" : ".f32"), arguments);
}

}  // namespace

Expr Real::bits() const { return Halide::reinterpret(Halide::UInt(value_.type().bits()), value_); }
Expr Real::word(std::uint64_t value) const {
  return Halide::Internal::make_const(Halide::UInt(value_.type().bits()), value);
}
Expr Real::sign_bit() const { return bits() & word(1ULL << (value_.type().bits() - 1)); }
Real Real::from_bits(const Expr& bits) const {
  return with(Halide::reinterpret(value_.type(), bits));
}

Real Real::constant(double value) const {
  return from_bits(word(is_double() ? std::bit_cast<std::uint64_t>(value)
                                    : std::bit_cast<std::uint32_t>(static_cast<float>(value))));
}

std::optional<double> Real::known() const {
  const auto* cast = value_.as<Halide::Internal::Reinterpret>();
  const auto bits = cast ? Halide::Internal::as_const_uint(cast->value) : std::nullopt;
  if (!bits) return std::nullopt;
  return is_double() ? std::bit_cast<double>(*bits)
                     : std::bit_cast<float>(static_cast<std::uint32_t>(*bits));
}

Real Real::finite_to_double() const { return with(Halide::cast<double>(value_)); }

Real Real::finite_to_single() const {
  // Adding -0 changes nothing, but stops Halide from merging this rounding with an earlier one.
  return is_double() ? with(Halide::cast<float>((*this + -0.0).expr())) : *this;
}

Real Real::to_double() const {
  if (is_double() || casts_are_strict(*this)) return finite_to_double();
  const Real size = magnitude(*this);
  const Real wide = size.finite_to_double();
  const auto widened = [&](const Expr& bits, int shift) {
    return Halide::cast<std::uint64_t>(bits) << wide.word(shift);
  };
  const Expr special = widened(size.bits(), 29) | wide.constant(INFINITY).bits();
  return wide.from_bits(select(size < INFINITY, wide.bits(), special) | widened(sign_bit(), 32));
}

Real Real::to_single() const {
  if (!is_double() || casts_are_strict(*this)) return finite_to_single();
  constexpr double least_overflow = 0x1.ffffffp127;
  const Real size = magnitude(*this);
  const Real narrow = size.finite_to_single();
  const Real special = choose(is_nan(size), NAN, narrow.constant(INFINITY));
  return narrow.from_bits(choose(size < least_overflow, narrow, special).bits() |
                          Halide::cast<std::uint32_t>(sign_bit() >> word(32)));
}

Real operator+(const Real& a, const RealOperand& b) {
  return a.with(strict(Call::strict_add, a, b));
}
Real operator-(const Real& a, const RealOperand& b) {
  return a.with(strict(Call::strict_sub, a, b));
}
Real operator*(const Real& a, const RealOperand& b) {
  return on_cuda(a) ? rounded_on_cuda("mul", {a, b.like(a)})
                    : a.with(strict(Call::strict_mul, a, b));
}
Real operator/(const Real& a, const RealOperand& b) {
  if (is_our_ptx(a.target()) && a.known() == 1) return rounded_on_cuda("rcp", {b.like(a)});
  return on_cuda(a) ? rounded_on_cuda("div", {a, b.like(a)})
                    : a.with(strict(Call::strict_div, a, b));
}
Real tame_quotient(const Real& a, const Real& b) {
  if (!is_our_ptx(a.target()) || a.is_double()) return a / b;
  // The steps that ptxas gives an exact division, without its test and branch for extreme operands.
  const Real guess = rough_reciprocal(b);
  const Real reciprocal = fused(guess, fused(-b, guess, 1), guess);
  const Real nearly = a * reciprocal;
  return fused(reciprocal, fused(-b, nearly, a), nearly);
}
Real quotient_of_halves(const Real& a, const Real& b) {
  if (!is_our_ptx(a.target())) return a / b;
  // One correction leaves an error of about 2^-24, and no quotient but an exact one comes within
  // 2^-23 of a tie. A rest that is 0 or NaN keeps zeros and infinities as they are.
  const Real reciprocal = rough_reciprocal(b);
  const Real nearly = a.known() == 1 ? reciprocal : a * reciprocal;
  const Real rest = fused(-b, nearly, a);
  return choose(magnitude(rest) > 0, fused(reciprocal, rest, nearly), nearly);
}
Real operator-(const Real& a) {
  // There it becomes a part of the next instruction.
  if (is_our_ptx(a.target()) && !a.known()) return -0.0 - a;
  return a.from_bits(a.bits() ^ a.word(1ULL << (a.expr().type().bits() - 1)));
}
Expr operator<(const Real& a, const RealOperand& b) { return strict(Call::strict_lt, a, b, true); }
// Halide's x86 back end turns even a strict <= into "not >", which is true for a NaN.
Expr operator<=(const Real& a, const RealOperand& b) { return a < b || equals(a, b); }
Expr equals(const Real& a, const RealOperand& b) { return strict(Call::strict_eq, a, b, true); }

bool is_our_ptx(const Target& target) {
  return target.features_all_of({Target::CUDA, Target::StrictFloat, Target::NoRuntime,
                                 Target::NoAsserts, Target::NoBoundsQuery});
}

std::optional<Real> native_extreme(bool is_larger, const Real& a, const RealOperand& b) {
  if (!is_our_ptx(a.target()) || a.is_double()) return std::nullopt;
  return llvm_intrinsic(is_larger ? "maximum" : "minimum", {a, b.like(a)});
}

Real choose(const Expr& condition, const RealOperand& a, const Real& b) {
  return b.with(Halide::select(condition, a.like(b).expr(), b.expr()));
}

Expr rarely(const Expr& condition, const Expr& a, const Expr& b) {
  return Call::make(b.type(), Call::if_then_else, {condition, a, b}, Call::PureIntrinsic);
}

Real choose_rarely(const Expr& condition, const Real& a, const Real& b) {
  return b.with(rarely(condition, a.expr(), b.expr()));
}

Real magnitude(const Real& a) {
  if (is_our_ptx(a.target()) && !a.known()) return llvm_intrinsic("fabs", {a});
  return a.from_bits(a.bits() & a.word((1ULL << (a.expr().type().bits() - 1)) - 1));
}
Real with_sign(const Real& size, const Real& source) {
  return size.from_bits(size.bits() | source.sign_bit());
}
Real at_most(const Real& a, double limit) {
  if (is_our_ptx(a.target()) && limit != 0)
    return llvm_intrinsic("minimumnum", {a, a.constant(limit)});
  return choose(a < limit, a, a.constant(limit));
}
Real at_least(const Real& a, double limit) {
  if (is_our_ptx(a.target()) && limit != 0)
    return llvm_intrinsic("maximumnum", {a, a.constant(limit)});
  return choose(a > limit, a, a.constant(limit));
}

Real square_root(const Real& a) {
  if (on_cuda(a)) return rounded_on_cuda("sqrt", {a});
  return has_intrinsics(a) ? llvm_intrinsic("sqrt", {a})
                           : call(a.is_double() ? "sqrt_f64" : "sqrt_f32", {a});
}
Real round_down(const Real& a) {
  return rounds_by_intrinsic(a) ? llvm_intrinsic("floor", {a}) : a.with(Halide::floor(a.expr()));
}
Real round_up(const Real& a) {
  return rounds_by_intrinsic(a) ? llvm_intrinsic("ceil", {a}) : a.with(Halide::ceil(a.expr()));
}

Real round_to_even(const Real& a) {
  if (is_our_ptx(a.target()) || (has_intrinsics(a) && fuses(a)))
    return llvm_intrinsic("roundeven", {a});
  const double integral = std::ldexp(1.0, a.mantissa());
  const Real size = magnitude(a);
  return choose(size < integral, with_sign((size + integral) - integral, a), a);
}

bool can_fuse(const Real& a) { return fuses(a) || !a.is_double(); }

Real rounded_once(const Real& a, const Real& b, const Real& c) {
  return a.target().has_feature(Target::OpenCL) ? call("fma", {a, b, c})
                                                : llvm_intrinsic("fma", {a, b, c});
}

Real fused(const Real& a, const RealOperand& b, const RealOperand& c) {
  if (a.target().has_feature(Target::OpenCL) || fuses(a) || a.is_double())
    return rounded_once(a, b.like(a), c.like(a));
  return (a.to_double() * b.like(a).to_double() + c.like(a).to_double()).to_single();
}

Real multiply_add(const Real& a, const RealOperand& b, const RealOperand& c) {
  if (fuses(a)) return fused(a, b, c);
  return has_intrinsics(a) ? a * b + c : a.with(a.expr() * b.like(a).expr() + c.like(a).expr());
}

Real add_product(const Real& sum, const Real& a, const RealOperand& b) {
  return fuses(a) ? fused(a, b, sum) : a * b + sum;
}

Real polynomial(const Real& x, Coefficients coefficients) {
  Real sum = x.constant(coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = multiply_add(sum, x, coefficients[i]);
  return sum;
}

Sum ordered_sum(const Real& large, const Real& small) {
  const Real head = large + small;
  return {head, (large - head) + small};
}

Sum exact_product(const Real& a, const RealOperand& b) {
  const Real head = a * b;
  return {head, fused(a, b, -head)};
}

Split split(long double value, int bits) {
  const long double head = std::ldexp(std::floor(std::ldexp(value, bits)), -bits);
  return {static_cast<double>(head), static_cast<double>(value - head)};
}

Split ln2_for(const Real& x) {
  return split(std::numbers::ln2_v<long double>, x.is_double() ? 40 : 15);
}

double rounder(const Real& x) { return std::ldexp(1.5, x.mantissa()); }

Real library_call(const std::string& name, const std::vector<Real>& arguments) {
  const Real& first = arguments[0];
  // In f64, where no GPU flushes subnormals and one rounding gives a good f32.
  std::vector<Real> wide;
  wide.reserve(arguments.size());
  for (const Real& argument : arguments) wide.push_back(argument.to_double());
  const bool is_ours = !first.target().has_gpu_feature() && (name == "lgamma" || name == "fmod");
  const std::string prefix = on_cuda(first) ? "__nv_" : (is_ours ? "stride0_" : "");
  return call(prefix + name, wide).to_type_of(first);
}

}  // namespace stride0
