// Factorisations and triangular solves, one element at a time. An element loses its products one
// after another, each with one rounding, so blocks of any size give the same bits.
#pragma once

#include <functional>
#include <vector>

#include "graph/ir/ops.h"

namespace stride0 {

enum class Solve : std::uint8_t {
  Cholesky,     // the upper triangle of A becomes U, where A = U^H U
  Lu,           // with partial pivoting
  Forward,      // B becomes X, where L X = B
  UnitForward,  // the same, as if the diagonal of L were 1
};

/// `Real` stands for a real number, a truth value or an index. Nothing branches on one, so it may
/// be a value of a graph.
template <typename Real>
class Elimination {
 public:
  using Number = std::vector<Real>;  // with an imaginary part, or without
  using Matrix = std::vector<std::vector<Number>>;

  std::function<Real(Op, const std::vector<Real>&)> apply;
  std::function<Real(int64_t)> real;
  std::function<Real(int64_t)> index;

  void cholesky(Matrix& a) const {
    for (size_t i = 0; i < a.size(); ++i) {
      for (size_t k = 0; k < i; ++k) {
        Number factor = a[k][i];
        if (factor.size() == 2) factor[1] = apply(Op::Negate, {factor[1]});
        for (size_t j = i; j < a.size(); ++j) subtract_product(a[i][j], factor, a[k][j]);
      }
      const Real root = apply(Op::Sqrt, {a[i][i][0]});
      a[i][i].back() = real(0);
      a[i][i][0] = root;
      for (size_t j = i + 1; j < a.size(); ++j)
        for (Real& part : a[i][j]) part = apply(Op::Divide, {part, root});
    }
  }

  /// Gives the row that each row was exchanged with.
  std::vector<Real> lu(Matrix& a) const {
    std::vector<Real> pivots;
    for (size_t k = 0; k < a.size() && k < a[0].size(); ++k) {
      pivots.push_back(bring_up_the_largest(a, k));
      const Real is_zero = apply(Op::Equal, {magnitude(a[k][k]), real(0)});
      for (size_t i = k + 1; i < a.size(); ++i) {
        a[i][k] = select(is_zero, a[i][k], divide(a[i][k], a[k][k]));
        for (size_t j = k + 1; j < a[0].size(); ++j) subtract_product(a[i][j], a[i][k], a[k][j]);
      }
    }
    return pivots;
  }

  void forward(const Matrix& lower, Matrix& b, bool is_unit) const {
    for (size_t i = 0; i < b.size(); ++i) {
      for (size_t j = 0; j < b[i].size(); ++j) {
        for (size_t k = 0; k < i; ++k) subtract_product(b[i][j], lower[i][k], b[k][j]);
        if (!is_unit) b[i][j] = divide(b[i][j], lower[i][i]);
      }
    }
  }

  void subtract_product(Number& c, const Number& a, const Number& b) const {
    const Real minus = apply(Op::Negate, {a[0]});
    for (size_t part = 0; part < c.size(); ++part)
      c[part] = apply(Op::MultiplyAdd, {minus, b[part], c[part]});
    if (c.size() == 1) return;
    c[0] = apply(Op::MultiplyAdd, {a[1], b[1], c[0]});
    c[1] = apply(Op::MultiplyAdd, {apply(Op::Negate, {a[1]}), b[0], c[1]});
  }

  /// Smith's way, which does not square the divisor.
  [[nodiscard]] Number divide(const Number& x, const Number& y) const {
    if (x.size() == 1) return {apply(Op::Divide, {x[0], y[0]})};
    const Real is_steep = apply(Op::Less, {apply(Op::Abs, {y[0]}), apply(Op::Abs, {y[1]})});
    const Number s = select(is_steep, {apply(Op::Divide, {y[0], y[1]}), real(1)},
                            {real(1), apply(Op::Divide, {y[1], y[0]})});
    const auto mix = [&](Op op, const Real& p, const Real& q) {
      return apply(op, {apply(Op::Multiply, {p, s[0]}), apply(Op::Multiply, {q, s[1]})});
    };
    const Real divisor = mix(Op::Add, y[0], y[1]);
    return {apply(Op::Divide, {mix(Op::Add, x[0], x[1]), divisor}),
            apply(Op::Divide, {mix(Op::Subtract, x[1], x[0]), divisor})};
  }

  [[nodiscard]] Real magnitude(const Number& x) const {
    const Real first = apply(Op::Abs, {x[0]});
    return x.size() == 1 ? first : apply(Op::Add, {first, apply(Op::Abs, {x[1]})});
  }

 private:
  [[nodiscard]] Number select(const Real& condition, Number yes, const Number& no) const {
    for (size_t part = 0; part < yes.size(); ++part)
      yes[part] = apply(Op::Select, {condition, yes[part], no[part]});
    return yes;
  }

  Real bring_up_the_largest(Matrix& a, size_t k) const {
    Number best = {magnitude(a[k][k]), index(k)};
    for (size_t i = k + 1; i < a.size(); ++i) {
      const Real own = magnitude(a[i][k]);
      best = select(apply(Op::Less, {best[0], own}), {own, index(i)}, best);
    }
    for (size_t i = k + 1; i < a.size(); ++i) {
      const Real is_it = apply(Op::Equal, {best[1], index(i)});
      for (size_t j = 0; j < a[0].size(); ++j)
        std::tie(a[k][j], a[i][j]) =
            std::pair(select(is_it, a[i][j], a[k][j]), select(is_it, a[k][j], a[i][j]));
    }
    return best[1];
  }
};

}  // namespace stride0
