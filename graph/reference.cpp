#include "graph/reference.h"

#include <algorithm>
#include <numeric>

namespace stride0 {
namespace {

int64_t product(const Shape& shape) {
  return static_cast<int64_t>(std::accumulate(shape.begin(), shape.end(), std::uint64_t{1},
                                              std::multiplies<std::uint64_t>()));
}

Shape position_of(int64_t index, const Shape& shape) {
  Shape position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    position[axis] = index % shape[axis];
  return position;
}

std::optional<Shape> broadcast_shapes(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == 1) a[axis] = b[axis];
    if (b[axis] != 1 && b[axis] != a[axis]) return std::nullopt;
  }
  return a;
}

Bits from_integer(int64_t value) { return {static_cast<std::uint64_t>(value)}; }

}  // namespace

bool is_exact(const Graph& graph) {
  return std::ranges::all_of(graph.nodes, [&](const Node& node) {
    return node.kind != NodeKind::Map || is_exact(node.op, graph.nodes[node.inputs.back()].element);
  });
}

Reference::Reference(const Graph& graph, std::vector<Tensor> arguments)
    : graph_(graph),
      arguments_(std::move(arguments)),
      shapes_(graph.nodes.size()),
      known_(graph.nodes.size()) {}

Tensor Reference::result(int index) {
  const Value value = graph_.results[index];
  Tensor tensor(graph_.nodes[value].element, shape(value));
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, element(value, i));
  return tensor;
}

Bits Reference::element(Value value, int64_t index) {
  for (const Value touched : touched_) known_[touched].clear();
  touched_.clear();
  return at(value, index);
}

const Shape& Reference::shape(Value value) {
  std::optional<Shape>& known = shapes_[value];
  if (!known) known = compute_shape(graph_.nodes[value]);
  return *known;
}

Shape Reference::integers(Value value) {
  Shape values(product(shape(value)));
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = decode_integer(graph_.nodes[value].element, at(value, i).real);
  return values;
}

Shape Reference::compute_shape(const Node& node) {
  const std::vector<Value>& in = node.inputs;
  switch (node.kind) {
    case NodeKind::Argument: return arguments_[node.axis].shape();
    case NodeKind::Constant: return node.literal.value().shape();
    case NodeKind::Iota: return integers(in[0]);
    case NodeKind::Map:
      for (const Value input : in)
        if (!shape(input).empty()) return shape(input);
      return {};
    case NodeKind::Broadcast:
    case NodeKind::BroadcastLikeNumpy:
    case NodeKind::Reshape: return integers(in[1]);
    case NodeKind::Slice: {
      const Shape starts = integers(in[1]);
      const Shape steps = integers(in[3]);
      Shape result = integers(in[2]);
      for (size_t axis = 0; axis < result.size(); ++axis)
        result[axis] = (result[axis] - starts[axis] + steps[axis] - 1) / steps[axis];
      return result;
    }
    case NodeKind::Reverse:
    case NodeKind::Refine: return shape(in[0]);
    case NodeKind::Concatenate: {
      Shape result = shape(in[0]);
      for (size_t i = 1; i < in.size(); ++i) result[node.axis] += shape(in[i])[node.axis];
      return result;
    }
    case NodeKind::Gather: {
      Shape result = shape(in[1]);
      result.pop_back();
      for (const int64_t extent : integers(in[2])) result.push_back(extent);
      return result;
    }
    case NodeKind::ShapeOf: return {std::ssize(shape(in[0]))};
    case NodeKind::BroadcastShapes: return std::max(shape(in[0]), shape(in[1]));
    case NodeKind::Choose: return shape(in[at(in[0], 0).real != 0 ? 1 : 2]);
    default: return {};
  }
}

Bits Reference::at(Value value, const Shape& position) {
  int64_t index = 0;
  for (size_t axis = 0; axis < position.size(); ++axis)
    index = index * shape(value)[axis] + position[axis];
  return at(value, index);
}

Bits Reference::at(Value value, int64_t index) {
  for (const auto& [known_index, bits] : known_[value])
    if (known_index == index) return bits;
  const Bits bits = compute(value, index);
  if (known_[value].empty()) touched_.push_back(value);
  known_[value].emplace_back(index, bits);
  return bits;
}

Bits Reference::compute(Value value, int64_t index) {
  const Node& node = graph_.nodes[value];
  const std::vector<Value>& in = node.inputs;
  switch (node.kind) {
    case NodeKind::Argument: {
      const Bits bits = arguments_[node.axis].at(index);
      return node.element == Element::I1 ? from_integer(bits.real != 0) : bits;
    }
    case NodeKind::Constant: return node.literal.value().at(index);
    case NodeKind::Iota: return from_integer(index);
    case NodeKind::Map: {
      Bits operands[3];
      for (size_t i = 0; i < in.size(); ++i)
        operands[i] = at(in[i], shape(in[i]).empty() ? 0 : index);
      return evaluate_op(node.op, graph_.nodes[in.back()].element, node.element,
                         {operands, in.size()});
    }
    case NodeKind::Broadcast:
    case NodeKind::BroadcastLikeNumpy: {
      const Shape position = position_of(index, shape(value));
      Shape source = shape(in[0]);
      for (size_t axis = 0; axis < source.size(); ++axis) {
        const size_t to = node.kind == NodeKind::Broadcast ? node.axes[axis]
                                                           : position.size() - source.size() + axis;
        source[axis] = source[axis] == 1 ? 0 : position[to];
      }
      return at(in[0], source);
    }
    case NodeKind::Reshape:
    case NodeKind::Refine: return at(in[0], index);
    case NodeKind::Slice: {
      const Shape starts = integers(in[1]);
      const Shape steps = integers(in[3]);
      Shape position = position_of(index, shape(value));
      for (size_t axis = 0; axis < position.size(); ++axis)
        position[axis] = starts[axis] + position[axis] * steps[axis];
      return at(in[0], position);
    }
    case NodeKind::Reverse: {
      Shape position = position_of(index, shape(value));
      for (const int64_t axis : node.axes) position[axis] = shape(value)[axis] - 1 - position[axis];
      return at(in[0], position);
    }
    case NodeKind::Concatenate: {
      Shape position = position_of(index, shape(value));
      size_t operand = 0;
      while (position[node.axis] >= shape(in[operand])[node.axis])
        position[node.axis] -= shape(in[operand++])[node.axis];
      return at(in[operand], position);
    }
    case NodeKind::Gather: {
      const Shape sizes = integers(in[2]);
      const int64_t row = index / product(sizes);
      Shape position = position_of(index % product(sizes), sizes);
      for (int64_t i = 0; i < std::ssize(node.axes); ++i) {
        const int64_t axis = node.axes[i];
        const auto start = static_cast<int64_t>(at(in[1], row * std::ssize(node.axes) + i).real);
        position[axis] += std::clamp<int64_t>(start, 0, shape(in[0])[axis] - sizes[axis]);
      }
      return at(in[0], position);
    }
    case NodeKind::ShapeOf: return from_integer(shape(in[0])[index]);
    case NodeKind::Extent: return from_integer(shape(in[0])[node.axis]);
    case NodeKind::Count: return from_integer(product(integers(in[0])));
    case NodeKind::SameShapes: return from_integer(integers(in[0]) == integers(in[1]));
    case NodeKind::Broadcastable:
      return from_integer(broadcast_shapes(integers(in[0]), integers(in[1])).has_value());
    case NodeKind::BroadcastShapes:
      return from_integer(broadcast_shapes(integers(in[0]), integers(in[1])).value()[index]);
    case NodeKind::Choose: return at(in[at(in[0], 0).real != 0 ? 1 : 2], index);
    case NodeKind::Assert: break;
  }
  return {};
}

}  // namespace stride0
