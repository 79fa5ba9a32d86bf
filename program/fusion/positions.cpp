#include "program/fusion/positions.h"

#include <algorithm>

#include "graph/builder/indexing.h"

namespace stride0 {
namespace {

/// The operands that say where.
std::span<const Value> positions_of(const Definition& op) {
  switch (op.kind) {
    case Definition::DynamicSlice:
    case Definition::DynamicUpdateSlice: return std::span(op.operands).subspan(2);
    case Definition::Gather: return std::span(op.operands).subspan(1, 1);
    default: return {};
  }
}

bool follows_from_arguments(const Builder& b, std::span<const Value> positions) {
  Origin latest = Origin::Constants;
  for (const Value position : positions) latest = std::max(latest, b.origin(position));
  return latest == Origin::ScalarArguments;
}

Value built_again(Builder& b, const Definition& op) {
  const Values& in = op.operands;
  if (op.kind == Definition::Gather)
    return gather_slices(b, in[0], in[1], in[2], op.dimensions, Origin::Shapes);
  const Values starts(in.begin() + 2, in.end());
  return op.kind == Definition::DynamicSlice
             ? dynamic_slice(b, in[0], starts, in[1], Origin::Shapes)
             : dynamic_update_slice(b, in[0], in[1], starts, Origin::Shapes);
}

}  // namespace

std::optional<Graph> with_positions_as_offsets(const Graph& graph) {
  const auto has_a_position = [](const Node& node) {
    return node.definition && !positions_of(*node.definition).empty();
  };
  if (std::ranges::none_of(graph.nodes, has_a_position)) return std::nullopt;
  Graph changed{graph.signature, {}, {}, graph.locations, graph.reductions, graph.notes};
  Builder b(changed);
  Values renamed;
  bool has_changed = false;
  for (const Node& node : graph.nodes) {
    Value own = b.adopt(node, renamed);
    if (const std::optional<Definition> op = b.node(own).definition;
        op && follows_from_arguments(b, positions_of(*op))) {
      own = built_again(b, *op);
      has_changed = true;
    }
    renamed.push_back(own);
  }
  for (const Value result : graph.results) changed.results.push_back(renamed[result]);
  return has_changed ? std::optional(std::move(changed)) : std::nullopt;
}

}  // namespace stride0
