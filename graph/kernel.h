// A kernel: scalar expressions from one element of each input to one element of each output.
// Inputs and outputs are real; a complex tensor comes as two of them.
#pragma once

#include <string>
#include <vector>

#include "graph/ops.h"

namespace stride0 {

struct Scalar {
  enum Kind : std::uint8_t { Load, Constant, Position, Apply };
  Kind kind;
  Element element;
  std::uint64_t payload = 0;  // which input, or the constant's bits
  Op op = Op::Convert;
  std::array<int, 3> operands = {-1, -1, -1};  // earlier scalars

  friend auto operator<=>(const Scalar&, const Scalar&) = default;
  /// In vector instructions for each vector of results, roughly.
  [[nodiscard]] int cost() const {
    return kind != Apply ? 0 : info(op).cost * (is(element, ComplexKind) ? 3 : 1);
  }
};

struct Kernel {
  std::vector<Element> inputs;
  std::vector<Scalar> scalars;
  std::vector<int> outputs;

  static Kernel copy(int bytes);

  /// The inputs' types, then the outputs'.
  [[nodiscard]] std::vector<Element> operands() const;
  [[nodiscard]] int cost() const;
  [[nodiscard]] bool counts() const;
  /// The same for equal kernels, and only for them.
  [[nodiscard]] std::string text() const;
};

}  // namespace stride0
