#include "graph/builder/multiply_adds.h"

#include "graph/builder/builder.h"

namespace stride0 {
namespace {

/// The factors of a product, which may have been broadcast since, in the value's own shape.
std::optional<Values> factors_of(Builder& b, Value value, const Node& sum) {
  const Node node = b.node(value);
  if (node.guard != sum.guard || node.loop != sum.loop) return std::nullopt;
  if (node.kind == NodeKind::Map && node.op == Op::Multiply) return node.inputs;
  if (node.kind == NodeKind::Map && node.op == Op::Square) return Values(2, node.inputs[0]);
  const bool keeps_elements = node.kind == NodeKind::Refine || node.kind == NodeKind::Broadcast ||
                              node.kind == NodeKind::BroadcastLikeNumpy;
  if (!keeps_elements || b.rank_or_unranked(node.inputs[0]) == 0) return std::nullopt;
  std::optional<Values> factors = factors_of(b, node.inputs[0], sum);
  if (!factors) return std::nullopt;
  for (Value& factor : *factors) {
    if (b.rank_or_unranked(factor) == 0) continue;
    Node moved = node;
    moved.inputs[0] = factor;
    moved.definition.reset();
    factor = b.adopt(std::move(moved));
  }
  return factors;
}

Value fused(Builder& b, Value value) {
  const Node sum = b.node(value);
  if (sum.kind != NodeKind::Map || (sum.op != Op::Add && sum.op != Op::Subtract) ||
      (sum.element != Element::F32 && sum.element != Element::F64) || sum.rank == 0)
    return value;
  for (const int product : {0, 1}) {
    if (b.rank_or_unranked(sum.inputs[product]) == 0) continue;
    std::optional<Values> operands = factors_of(b, sum.inputs[product], sum);
    if (!operands) continue;
    operands->push_back(sum.inputs[1 - product]);
    if (sum.op == Op::Subtract) {
      Value& subtracted = product == 0 ? operands->back() : operands->front();
      subtracted = b.map(Op::Negate, {subtracted});
    }
    return b.map(Op::MultiplyAdd, *operands);
  }
  return value;
}

}  // namespace

Graph with_fused_multiply_adds(const Graph& graph) {
  Graph fusing{graph.signature, {}, {}, graph.locations, graph.reductions, graph.notes};
  Builder b(fusing);
  Values renamed;
  for (const Node& node : graph.nodes) renamed.push_back(fused(b, b.adopt(node, renamed)));
  for (const Value result : graph.results) fusing.results.push_back(renamed[result]);
  return fusing;
}

}  // namespace stride0
