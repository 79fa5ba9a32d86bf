// Random programs of nested loops and branches, on a square matrix, a vector and a number.
#pragma once

#include <array>

#include "graph/builder/builder.h"
#include "tests/support.h"

namespace stride0 {

/// Its indices come from data, and may be far out of range.
class RandomLoop {
 public:
  explicit RandomLoop(Random& random);

  Graph graph;
  std::vector<Tensor> arguments;

 private:
  /// By rank.
  using State = std::array<Value, 3>;
  /// A body may be built many times, and must come out the same.
  class Drawing;

  Builder b_;
};

}  // namespace stride0
