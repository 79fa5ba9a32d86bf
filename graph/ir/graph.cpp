#include "graph/ir/graph.h"

#include "support/text.h"

namespace stride0 {

std::string Location::say(std::string_view text) const {
  return str(position, ": ", op, op.empty() ? "" : ": ", text,
             origin.empty() ? "" : str(" (traced from ", origin, ")"));
}

SourceLine Location::line() const {
  const std::string place = origin.empty() ? position.substr(0, position.rfind(':')) : origin;
  const size_t colon = place.rfind(':');
  return {place.substr(0, colon), parse_number<int>(place.substr(colon + 1)).value_or(0)};
}

std::span<const Value> data_inputs(const Node& node) {
  const std::span<const Value> inputs = node.inputs;
  switch (node.kind) {
    case NodeKind::Map:
    case NodeKind::Reduce:
    case NodeKind::Scan:
    case NodeKind::Scatter:
    case NodeKind::Iterate:
    case NodeKind::Solve:
    case NodeKind::Test:
    case NodeKind::Repeat:
    case NodeKind::Verify:
    case NodeKind::Concatenate: return inputs;
    case NodeKind::Carried: return inputs.first(node.axis == 0 ? 1 : 0);
    case NodeKind::Lookup: return inputs.first(inputs.size() - 1);
    case NodeKind::Argsort:
    case NodeKind::Broadcast:
    case NodeKind::BroadcastLikeNumpy:
    case NodeKind::Reshape:
    case NodeKind::Slice:
    case NodeKind::Reverse:
    case NodeKind::Gather:
    case NodeKind::Windows:
    case NodeKind::Refine: return inputs.first(1);
    case NodeKind::Update: return inputs.first(2);
    case NodeKind::Choose: return inputs.subspan(1);
    case NodeKind::Argument:
    case NodeKind::Constant:
    case NodeKind::Iota:
    case NodeKind::ShapeOf:
    case NodeKind::Extent:
    case NodeKind::Count:
    case NodeKind::SameShapes:
    case NodeKind::Broadcastable:
    case NodeKind::BroadcastShapes:
    case NodeKind::Side:
    case NodeKind::Assert: break;
  }
  return {};
}

std::span<const Value> Graph::elements_of(const Node& node) const {
  return std::span(node.inputs).first(node.inputs.size() - initials_of(node).size());
}

std::span<const Value> Graph::states_of(const Node& node) const {
  const size_t outputs = reductions[node.reduction].body.outputs.size();
  return std::span(node.inputs).first(outputs - (node.kind == NodeKind::Iterate ? 1 : 0));
}

std::map<Value, Value> Graph::loop_ends() const {
  std::map<Value, Value> ends;
  for (Value value = 0; value < std::ssize(nodes); ++value)
    if (const Node& node = nodes[value]; node.kind == NodeKind::Repeat && node.axis == 0)
      ends[nodes[node.inputs[0]].loop] = value;
  return ends;
}

std::span<const Value> Graph::initials_of(const Node& node) const {
  return std::span(node.inputs).last(reductions[node.reduction].body.outputs.size());
}

}  // namespace stride0
