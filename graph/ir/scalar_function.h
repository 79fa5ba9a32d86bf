// Scalar expressions from one element of each input to one element of each output. In a kernel,
// inputs and outputs are real; a complex tensor comes as two of them.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "graph/ir/ops.h"

namespace stride0 {

struct Scalar {
  /// A Lookup loads as far past its input's element as its one operand says. That input is a
  /// *table*.
  enum Kind : std::uint8_t { Load, Constant, Position, Apply, Lookup };
  Kind kind;
  Element element;
  std::uint64_t payload = 0;  // which input, or the constant's bits
  Op op = Op::Convert;
  std::array<int, 3> operands = {-1, -1, -1};  // earlier scalars

  friend auto operator<=>(const Scalar&, const Scalar&) = default;
  /// In vector instructions for each vector of results, roughly.
  [[nodiscard]] int cost() const {
    if (kind == Lookup) return 10;
    return kind != Apply ? 0 : info(op).cost * (is(element, ComplexKind) ? 3 : 1);
  }
};

struct ScalarFunction {
  std::vector<Element> inputs;
  std::vector<Scalar> scalars;
  std::vector<int> outputs;

  /// One op on two inputs.
  static ScalarFunction of(Op op, Element type);
  /// Adds the product of its last two inputs to its first, with one rounding.
  static ScalarFunction adding_a_product(Element type);

  /// The types of the outputs.
  [[nodiscard]] std::vector<Element> results() const;
  /// With its loads and stores.
  [[nodiscard]] int cost() const;
  [[nodiscard]] bool has(Scalar::Kind kind) const;
};

}  // namespace stride0
