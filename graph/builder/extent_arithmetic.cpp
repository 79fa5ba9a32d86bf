#include "graph/builder/extent_arithmetic.h"

#include "graph/builder/known.h"
#include "support/limits.h"

namespace stride0 {
namespace {

/// Conditions on scalars of one type, each of which holds if an op does not overflow.
class Exactness {
 public:
  Exactness(Builder& builder, Element type) : b_(builder), type_(type) {}

  Value of(Op op, Value x, Value y, Value result) {
    switch (op) {
      case Op::Add: return signs_allow(result, x, y);
      case Op::Subtract: return signs_allow(x, result, y);
      case Op::Negate:
      case Op::Abs: return b_.map(Op::NotEqual, {x, lowest()});
      case Op::ShiftLeft: return equal(b_.map(Op::ShiftRightArithmetic, {result, y}), x);
      case Op::Power: return of_power(x, y);
      case Op::Convert: return of_conversion(x, result);
      default: return of_product(x, y);
    }
  }

 private:
  Value number(int64_t value) { return b_.integer(value, type_); }
  Value lowest() { return number(INT64_MIN >> (64 - bits_of(type_))); }
  Value equal(Value x, Value y) { return b_.map(Op::Equal, {x, y}); }
  Value both(Value p, Value q) { return b_.map(Op::And, {p, q}); }
  Value either(Value p, Value q) { return b_.map(Op::Or, {p, q}); }

  /// A sum has the sign of one of its terms.
  Value signs_allow(Value sum, Value x, Value y) {
    const Value unlike_both = both(b_.map(Op::Xor, {sum, x}), b_.map(Op::Xor, {sum, y}));
    return b_.map(Op::LessEqual, {number(0), unlike_both});
  }

  Value of_product(Value x, Value y) {
    const Value divides = equal(b_.map(Op::Divide, {b_.map(Op::Multiply, {x, y}), x}), y);
    const Value negates_lowest = both(equal(x, number(-1)), equal(y, lowest()));
    return either(equal(x, number(0)), both(divides, b_.map(Op::Not, {negates_lowest})));
  }

  /// By squaring. Only the products that go into the result count.
  Value of_power(Value base, Value exponent) {
    const Value is_small =
        both(b_.map(Op::LessEqual, {number(-1), base}), b_.map(Op::LessEqual, {base, number(1)}));
    Value exact = b_.map(Op::Less, {exponent, number(bits_of(type_))});
    Value power = number(1);
    for (int bit = 1; bit < bits_of(type_); bit *= 2) {
      const Value skips = equal(both(exponent, number(bit)), number(0));
      exact = both(exact, either(skips, of_product(power, base)));
      power = b_.map(Op::Select, {skips, power, b_.map(Op::Multiply, {power, base})});
      const Value is_done = b_.map(Op::Less, {exponent, number(int64_t{2} * bit)});
      exact = both(exact, either(is_done, of_product(base, base)));
      base = b_.map(Op::Multiply, {base, base});
    }
    return either(either(is_small, b_.map(Op::Less, {exponent, number(0)})), exact);
  }

  Value of_conversion(Value x, Value result) {
    const Value returns = equal(b_.convert(result, type_), x);
    if (is(b_.element(result), Signed)) return returns;
    return both(returns, b_.map(Op::LessEqual, {number(0), x}));
  }

  Builder& b_;
  Element type_;  // of the operands
};

bool can_overflow(const Builder& b, const Node& node) {
  if (node.kind != NodeKind::Map || !is(node.element, Integer)) return false;
  const Element source = b.element(node.inputs[0]);
  if (!is(source, Signed)) return false;
  if (node.op == Op::Convert)
    return is(node.element, Unsigned) || bits_of(node.element) < bits_of(source);
  constexpr Op ops[] = {Op::Add,    Op::Subtract, Op::Multiply,  Op::Square,
                        Op::Negate, Op::Abs,      Op::ShiftLeft, Op::Power};
  return std::ranges::count(ops, node.op) > 0;
}

}  // namespace

void require_exact_extents(Builder& b, Value value) {
  const Node node = b.node(value);
  if (b.origin(value) != Origin::Shapes || !can_overflow(b, node)) return;
  // A scalar, or a shape. Anything longer is data, which wraps.
  std::optional<int64_t> length = 1;
  if (node.rank != 0) length = known_extent(b, value, 0).constant();
  if (node.rank > 1 || !length || *length > limits::rank) return;

  const Element type = b.element(node.inputs[0]);
  for (int64_t index = 0; index < *length; ++index) {
    // What is known about an entry holds only where it cannot wrap.
    const std::optional<KnownInteger::Unknown> unknown = known_entry(b, value, index).unknown;
    if (!unknown || unknown->is_extent) continue;
    const auto entry = [&](Value of) {
      return b.rank(of) == 0 ? of : b.convert(b.entry(of, index), b.element(of));
    };
    const Values operands = {entry(node.inputs.front()), entry(node.inputs.back())};
    b.require(
        Exactness(b, type).of(node.op, operands[0], operands[1], entry(value)),
        str("arithmetic on extents overflows: the result for {0}",
            node.inputs.size() > 1 ? " and {1}" : "", " does not fit ", name_of(node.element)),
        operands);
  }
}

}  // namespace stride0
