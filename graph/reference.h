// The slow, obvious evaluator that kernels are checked against. It computes one element at a time,
// so that a large result can be sampled. The arguments must have passed the function's checks.
#pragma once

#include "graph/graph.h"

namespace stride0 {

/// `type` is the last operand's.
Bits evaluate_op(Op op, Element type, Element result, std::span<const Bits> operands);

/// Whether all of a graph's ops are correctly rounded, so that results must match bit for bit.
bool is_exact(const Graph& graph);

class Reference {
 public:
  Reference(const Graph& graph, std::vector<Tensor> arguments);

  const Shape& shape(Value value);
  /// By row-major index.
  Bits element(Value value, int64_t index);
  Tensor result(int index);

 private:
  Shape compute_shape(const Node& node);
  Bits at(Value value, int64_t index);
  Bits at(Value value, const Shape& position);
  Bits compute(Value value, int64_t index);
  Shape integers(Value value);

  const Graph& graph_;
  std::vector<Tensor> arguments_;
  std::vector<std::optional<Shape>> shapes_;
  // What one query has computed, so that shared subgraphs are walked once.
  std::vector<std::vector<std::pair<int64_t, Bits>>> known_;
  std::vector<Value> touched_;
};

}  // namespace stride0
