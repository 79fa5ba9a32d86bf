// The ops that have a Definition, as the StableHLO specification words them.
#include <algorithm>

#include "graph/reference/reference.h"

namespace stride0 {
namespace {

__extension__ using Wide = unsigned __int128;

bool contains(const Axes& axes, int64_t axis) { return std::ranges::count(axes, axis) > 0; }

/// As it lies in memory: the real part is the low half.
Wide pack(Element type, Bits bits) {
  return bits.real | Wide{bits.imaginary} << bits_of(part_of(type));
}

Bits unpack(Element type, Wide packed) {
  const Element part = part_of(type);
  return {encode_integer(part, packed),
          is(type, ComplexKind) ? encode_integer(part, packed >> bits_of(part)) : 0};
}

struct AxisPadding {
  Value low;
  Value high;
  Value interior;
};

AxisPadding padding_of(const Definition& pad, size_t axis) {
  return {pad.operands[2 + 3 * axis], pad.operands[3 + 3 * axis], pad.operands[4 + 3 * axis]};
}

}  // namespace

Shape Reference::defined_shape(const Node& node) {
  const Definition& op = node.definition.value();
  const Values& in = op.operands;
  Shape result;
  switch (op.kind) {
    case Definition::Transpose:
      for (const int64_t axis : op.axes) result.push_back(shape(in[0])[axis]);
      break;
    case Definition::Pad:
      for (const int64_t extent : shape(in[0])) {
        const auto [low, high, interior] = padding_of(op, result.size());
        result.push_back(extent + integers(low)[0] + integers(high)[0] +
                         std::max<int64_t>(extent - 1, 0) * integers(interior)[0]);
      }
      break;
    case Definition::Gather: return gathered_shape(op);
    case Definition::DynamicSlice: return integers(in[1]);
    case Definition::DynamicUpdateSlice: return shape(in[0]);
    case Definition::Iota:
      for (const Value extent : in) result.push_back(integers(extent)[0]);
      break;
    case Definition::Bitcast: {
      const int from = bits_of(graph_.nodes[in[0]].element);
      const int to = bits_of(node.element);
      result = shape(in[0]);
      if (to < from) result.push_back(from / to);
      if (to > from) result.pop_back();
      break;
    }
  }
  return result;
}

Shape Reference::gathered_shape(const Definition& gather) {
  const GatherDimensions& dimensions = gather.dimensions;
  Shape result = shape(gather.operands[1]);
  if (dimensions.index_vector_dim < std::ssize(result))
    result.erase(result.begin() + dimensions.index_vector_dim);
  const Shape& slice_sizes = integers(gather.operands[2]);
  auto offset_dim = dimensions.offset_dims.begin();
  for (int64_t axis = 0; axis < std::ssize(slice_sizes); ++axis)
    if (!contains(dimensions.collapsed_slice_dims, axis) &&
        !contains(dimensions.operand_batching_dims, axis))
      result.insert(result.begin() + *offset_dim++, slice_sizes[axis]);
  return result;
}

template <typename Start>
Bits Reference::updated(Value operand, Value update, int64_t index, Start start_on) {
  const Layout& whole = layout(operand);
  const Layout& window = layout(update);
  int64_t update_index = 0;
  for (size_t axis = 0; axis < whole.extents.size(); ++axis) {
    const int64_t coordinate = whole.coordinate(index, axis) - start_on(axis);
    if (coordinate < 0 || coordinate >= window.extents[axis]) return at(operand, index);
    update_index += coordinate * window.strides[axis];
  }
  return at(update, update_index);
}

Bits Reference::updated(const Node& update, int64_t index) {
  const Shape& starts = integers(update.inputs[2]);
  return updated(update.inputs[0], update.inputs[1], index,
                 [&](size_t axis) { return starts[axis]; });
}

Bits Reference::defined_element(Value value, int64_t index) {
  const Node& node = graph_.nodes[value];
  const Definition& op = node.definition.value();
  const Values& in = op.operands;
  const Layout& result = layout(value);
  const auto clamped_start = [&](size_t axis, const Shape& sizes) {
    return std::clamp<int64_t>(integers(in[2 + axis])[0], 0, shape(in[0])[axis] - sizes[axis]);
  };
  switch (op.kind) {
    case Definition::Transpose: {
      int64_t source = 0;
      for (size_t axis = 0; axis < op.axes.size(); ++axis)
        source += result.coordinate(index, axis) * layout(in[0]).strides[op.axes[axis]];
      return at(in[0], source);
    }
    case Definition::Pad: return padded(value, index);
    case Definition::Gather: return gathered(value, index);
    case Definition::DynamicSlice:
      return at(in[0], layout(in[0]).index([&](size_t axis) {
        return clamped_start(axis, result.extents) + result.coordinate(index, axis);
      }));
    case Definition::DynamicUpdateSlice:
      return updated(in[0], in[1], index,
                     [&](size_t axis) { return clamped_start(axis, shape(in[1])); });
    case Definition::Iota: {
      const Bits position = {static_cast<std::uint64_t>(result.coordinate(index, op.axes[0]))};
      return evaluate_op(Op::Convert, Element::I64, node.element, {&position, 1});
    }
    case Definition::Bitcast: return reinterpreted(value, index);
  }
  return {};
}

/// result[low + i * (interior + 1)] is operand[i]; all else is the padding value.
Bits Reference::padded(Value value, int64_t index) {
  const Definition& pad = graph_.nodes[value].definition.value();
  const Layout& operand = layout(pad.operands[0]);
  int64_t source = 0;
  for (size_t axis = 0; axis < operand.extents.size(); ++axis) {
    const AxisPadding padding = padding_of(pad, axis);
    const int64_t offset = layout(value).coordinate(index, axis) - integers(padding.low)[0];
    const int64_t step = integers(padding.interior)[0] + 1;
    if (offset < 0 || offset % step != 0 || offset / step >= operand.extents[axis])
      return at(pad.operands[1], 0);
    source += offset / step * operand.strides[axis];
  }
  return at(pad.operands[0], source);
}

Bits Reference::gathered(Value value, int64_t index) {
  const Definition& gather = graph_.nodes[value].definition.value();
  const auto& [offset_dims, collapsed_slice_dims, start_index_map, index_vector_dim,
               operand_batching_dims, start_indices_batching_dims] = gather.dimensions;
  const Value operand = gather.operands[0];
  const Value start_indices = gather.operands[1];
  const Shape& slice_sizes = integers(gather.operands[2]);

  Shape batch_index;
  Shape offset_index;
  for (int64_t axis = 0; axis < std::ssize(shape(value)); ++axis)
    (contains(offset_dims, axis) ? offset_index : batch_index)
        .push_back(layout(value).coordinate(index, axis));

  Shape operand_index(slice_sizes.size());
  auto offset = offset_index.begin();
  for (int64_t axis = 0; axis < std::ssize(operand_index); ++axis)
    if (!contains(collapsed_slice_dims, axis) && !contains(operand_batching_dims, axis))
      operand_index[axis] = *offset++;

  batch_index.insert(batch_index.begin() + index_vector_dim, 0);
  for (size_t i = 0; i < operand_batching_dims.size(); ++i)
    operand_index[operand_batching_dims[i]] = batch_index[start_indices_batching_dims[i]];
  for (const int64_t axis : start_index_map) {
    const int64_t start = integer(
        start_indices, layout(start_indices).index([&](size_t d) { return batch_index[d]; }));
    operand_index[axis] += std::clamp<int64_t>(start, 0, shape(operand)[axis] - slice_sizes[axis]);
    ++batch_index[index_vector_dim];
  }
  return at(operand, layout(operand).index([&](size_t axis) { return operand_index[axis]; }));
}

/// The narrower elements are the wider one's bits, lowest first.
Bits Reference::reinterpreted(Value value, int64_t index) {
  const Value operand = graph_.nodes[value].definition.value().operands[0];
  const Element from = graph_.nodes[operand].element;
  const Element to = graph_.nodes[value].element;
  if (bits_of(to) < bits_of(from)) {
    const int pieces = bits_of(from) / bits_of(to);
    return unpack(to, pack(from, at(operand, index / pieces)) >> (index % pieces * bits_of(to)));
  }
  const int pieces = bits_of(to) / bits_of(from);
  Wide whole = 0;
  for (int piece = 0; piece < pieces; ++piece)
    whole |= pack(from, at(operand, index * pieces + piece)) << (piece * bits_of(from));
  return unpack(to, whole);
}

}  // namespace stride0
