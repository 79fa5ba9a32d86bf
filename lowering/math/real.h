// f32 and f64 expressions that round once for each operation. Halide's own operators assume fast
// math, and its simplifier mishandles float literals, so constants are made from their bits.
#pragma once

#include <span>

#include "lowering/math/opaque.h"

namespace stride0 {

using Halide::Expr;

class Real {
 public:
  Real(const Halide::Target& target, Expr value) : target_(&target), value_(std::move(value)) {}

  [[nodiscard]] const Halide::Target& target() const { return *target_; }
  [[nodiscard]] const Expr& expr() const { return value_; }
  [[nodiscard]] bool is_double() const { return value_.type().bits() == 64; }
  [[nodiscard]] int mantissa() const { return is_double() ? 52 : 23; }
  [[nodiscard]] int bias() const { return is_double() ? 1023 : 127; }

  /// Unsigned.
  [[nodiscard]] Expr bits() const;
  /// An unsigned constant as wide as this type.
  [[nodiscard]] Expr word(std::uint64_t value) const;
  [[nodiscard]] Expr sign_bit() const;
  [[nodiscard]] std::optional<double> known() const;

  // Values of the same type.
  [[nodiscard]] Real with(Expr value) const { return {*target_, std::move(value)}; }
  [[nodiscard]] Real from_bits(const Expr& bits) const;
  [[nodiscard]] Real constant(double value) const;

  [[nodiscard]] Real to_double() const;
  [[nodiscard]] Real to_single() const;
  // Cheaper, for a value that is finite in both types wherever the result is used.
  [[nodiscard]] Real finite_to_double() const;
  [[nodiscard]] Real finite_to_single() const;
  [[nodiscard]] Real to_type_of(const Real& other) const {
    return other.is_double() ? to_double() : to_single();
  }

 private:
  const Halide::Target* target_;
  Expr value_;
};

/// The second operand of an operation on a Real: another, or a number.
class RealOperand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  RealOperand(const Real& value) : value_(value.expr()) {}
  RealOperand(double number) : number_(number) {}
  // NOLINTEND(google-explicit-constructor)
  [[nodiscard]] Real like(const Real& other) const {
    return value_.defined() ? other.with(value_) : other.constant(number_);
  }

 private:
  Expr value_;
  double number_ = 0;
};

Real operator+(const Real& a, const RealOperand& b);
Real operator-(const Real& a, const RealOperand& b);
Real operator*(const Real& a, const RealOperand& b);
Real operator/(const Real& a, const RealOperand& b);
inline Real operator-(double a, const Real& b) { return b.constant(a) - b; }
inline Real operator/(double a, const Real& b) { return b.constant(a) / b; }
/// The same as a / b, where b is 1, or both are NaN or far from the ends of the range.
Real tame_quotient(const Real& a, const Real& b);
/// For two f16s as f32s. Rounded to f16, it is the same as a / b.
Real quotient_of_halves(const Real& a, const Real& b);
Real operator-(const Real& a);
Expr operator<(const Real& a, const RealOperand& b);
Expr operator<=(const Real& a, const RealOperand& b);
inline Expr operator>(const Real& a, const RealOperand& b) { return b.like(a) < a; }
inline Expr operator>=(const Real& a, const RealOperand& b) { return b.like(a) <= a; }
Expr equals(const Real& a, const RealOperand& b);
inline Expr is_nan(const Real& a) { return !equals(a, a); }

/// Whether generators/gpu translates its code to PTX, and not Halide.
bool is_our_ptx(const Halide::Target& target);
/// The larger or smaller, or NaN if either is. None unless the target has that as an instruction.
std::optional<Real> native_extreme(bool is_larger, const Real& a, const RealOperand& b);

Real choose(const Expr& condition, const RealOperand& a, const Real& b);
/// As `choose`, but `a` is computed only for the vectors that need it.
Real choose_rarely(const Expr& condition, const Real& a, const Real& b);
Expr rarely(const Expr& condition, const Expr& a, const Expr& b);
Real magnitude(const Real& a);
/// `size`, which has no sign bit, with that of `source`.
Real with_sign(const Real& size, const Real& source);
/// Each gives the limit for a NaN.
Real at_most(const Real& a, double limit);
Real at_least(const Real& a, double limit);
Real square_root(const Real& a);
Real round_down(const Real& a);
Real round_up(const Real& a);
Real round_to_even(const Real& a);

/// a * b + c, fused where the target can. `c` must not itself come straight from this function, or
/// share a factor with the product, since Halide may rewrite such a sum in a user's generator.
Real multiply_add(const Real& a, const RealOperand& b, const RealOperand& c);
/// The same for any `sum`.
Real add_product(const Real& sum, const Real& a, const RealOperand& b);
/// Whether `fused` is exact and fast for values of this type.
bool can_fuse(const Real& a);
/// a * b + c with one rounding, on any target, however slowly.
Real rounded_once(const Real& a, const Real& b, const Real& c);
/// a * b + c, where the product is not rounded.
Real fused(const Real& a, const RealOperand& b, const RealOperand& c);

using Coefficients = std::span<const double>;
inline Coefficients by_type(const Real& x, Coefficients for_f32, Coefficients for_f64) {
  return x.is_double() ? for_f64 : for_f32;
}
/// The constant term comes first.
Real polynomial(const Real& x, Coefficients coefficients);

/// A number with more digits than its type has.
struct Sum {
  Real head;
  Real tail;
};
/// Exact, if `large` is zero or has an exponent no less than that of `small`.
Sum ordered_sum(const Real& large, const Real& small);
/// For a type that `can_fuse`.
Sum exact_product(const Real& a, const RealOperand& b);

/// A constant as a short head, whose small multiples are exact, and the rest.
struct Split {
  double head;
  double tail;
};
/// The head has `bits` after the point.
Split split(long double value, int bits);
Split ln2_for(const Real& x);
/// Adding this rounds to an integer, and leaves it in the low bits.
double rounder(const Real& x);

/// A function of the C library, or of the GPU's equivalent. It takes one element at a time.
Real library_call(const std::string& name, const std::vector<Real>& arguments);

}  // namespace stride0
