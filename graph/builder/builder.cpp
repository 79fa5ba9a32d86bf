#include "graph/builder/builder.h"

#include <algorithm>

#include "graph/builder/movement.h"
#include "graph/builder/reductions.h"
#include "support/limits.h"

namespace stride0 {

void Builder::locate(Location location) { graph_.locations.push_back(std::move(location)); }

void Builder::note(std::string_view text) {
  std::string located = location().say(text);
  if (std::ranges::count(graph_.notes, located) == 0) graph_.notes.push_back(std::move(located));
}

Value Builder::add(Node node) {
  if (node.rank > limits::rank) fail("rank ", node.rank, " is above the limit of ", limits::rank);
  if (graph_.nodes.size() >= size_t{4} * limits::ops)
    fail("the function is too large: its ops expand to over ", 4 * limits::ops, " steps");
  node.guard = guard_;
  node.location = adopted_location_.value_or(static_cast<int>(graph_.locations.size()) - 1);
  if (!loops_.empty()) node.loop = loops_.back();
  origins_.push_back(origin_of(node));
  graph_.nodes.push_back(std::move(node));
  return static_cast<Value>(graph_.nodes.size()) - 1;
}

Value Builder::on_other_inputs(Value value, const std::function<Value(Value)>& replace) {
  Node node = graph_.nodes[value];
  for (Value& input : node.inputs) input = replace(input);
  if (node.definition)
    for (Value& operand : node.definition->operands) operand = replace(operand);
  node.loop = no_value;
  const int location = node.location;
  const Value again = add(std::move(node));
  graph_.nodes[again].location = location;
  return again;
}

Value Builder::adopt(Node node) {
  guard_ = node.guard;
  loops_ = {node.loop};
  adopted_location_ = node.location;
  return add(std::move(node));
}

Value Builder::adopt(Node node, const Values& renamed) {
  const auto rename = [&](Value& value) {
    // The first node of a loop names itself.
    if (value != no_value) value = value < std::ssize(renamed) ? renamed[value] : next_value();
  };
  std::ranges::for_each(node.inputs, rename);
  if (node.definition) std::ranges::for_each(node.definition->operands, rename);
  rename(node.guard);
  rename(node.loop);
  return adopt(std::move(node));
}

int Builder::rank(Value value) const {
  if (rank_or_unranked(value) == unranked)
    fail("an operand is unranked, and this op needs its rank");
  return rank_or_unranked(value);
}

void Builder::check_axes(const Axes& axes, int rank, std::string_view what) const {
  for (const int64_t axis : axes) {
    if (axis < 0 || axis >= rank)
      fail(what, " [", join(axes), "] names dimension ", axis, ", but the rank is ", rank);
    if (std::ranges::count(axes, axis) > 1)
      fail(what, " [", join(axes), "] names dimension ", axis, " twice");
  }
}

Value Builder::argument(int index, const TensorType& type) {
  const int rank = type.extents ? static_cast<int>(type.extents->size()) : unranked;
  const Value value =
      add({.kind = NodeKind::Argument, .element = type.element, .rank = rank, .axis = index});
  return refine(value, type);
}

Value Builder::constant(Tensor literal) {
  const Element type = literal.element();
  const auto rank = static_cast<int>(literal.shape().size());
  return add(
      {.kind = NodeKind::Constant, .element = type, .rank = rank, .literal = std::move(literal)});
}

Value Builder::scalar(Element type, Bits bits) {
  const Tensor literal(type, {});
  literal.set(0, bits);
  return constant(literal);
}

Value Builder::integer(int64_t value, Element type) {
  return scalar(type, {encode_integer(type, value)});
}

Value Builder::number(long double value, Value like) {
  const Element type = element(like);
  return is(type, Logical) ? integer(static_cast<int64_t>(value), type)
                           : scalar(type, {encode_float(part_of(type), value)});
}

Value Builder::integers(const std::vector<int64_t>& values) {
  return constant(Tensor::of_integers(Element::I64, {std::ssize(values)}, values));
}

Value Builder::map(Op op, Values operands) {
  const OpInfo& row = info(op);
  if (std::ssize(operands) != row.arity)
    fail("expected ", counted(row.arity, "operand"), ", but got ", operands.size());
  const Element type = element(operands.back());
  int rank = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Element expected = op == Op::Select && i == 0 ? Element::I1 : type;
    if (element(operands[i]) != expected)
      fail("operand ", i, " has elements of type ", name_of(element(operands[i])),
           ", but must have ", name_of(expected));
    const int own = rank_or_unranked(operands[i]);
    if (own > 0 && rank > 0 && own != rank) fail("the operands have ranks ", rank, " and ", own);
    if (own != 0 && rank <= 0) rank = own;
  }
  if (!is(type, row.kinds) || (op == Op::Complex && bits_of(type) < 32))
    fail("it is not defined for elements of type ", name_of(type));
  Element result = type;
  if (row.yields == Yields::Bool) result = Element::I1;
  if (row.yields == Yields::Part) result = part_of(type);
  if (row.yields == Yields::Pair) result = type == Element::F32 ? Element::C64 : Element::C128;
  return add({.kind = NodeKind::Map,
              .element = result,
              .rank = rank,
              .inputs = std::move(operands),
              .op = op});
}

Value Builder::convert(Value value, Element type) {
  if (element(value) == type) return value;
  return add({.kind = NodeKind::Map,
              .element = type,
              .rank = rank_or_unranked(value),
              .inputs = {value},
              .op = Op::Convert});
}

Value Builder::reinterpret(Value value, Element type) {
  if (element(value) == type) return value;
  if (bits_of(element(value)) != bits_of(type) || is(type, ComplexKind) ||
      is(element(value), ComplexKind))
    fail("cannot reinterpret ", name_of(element(value)), " as ", name_of(type));
  return add({.kind = NodeKind::Map,
              .element = type,
              .rank = rank_or_unranked(value),
              .inputs = {value},
              .op = Op::Bitcast});
}

Value Builder::as_index(Value value) {
  if (!is(element(value), Integer)) fail("the indices must be integers");
  if (element(value) == Element::U64)
    value = map(Op::Minimum, {value, integer(INT64_MAX, Element::U64)});
  return convert(value, Element::I64);
}

Value Builder::as_shape(Value value) {
  if (rank_or_unranked(value) != 1 || !is(element(value), Integer))
    fail("a shape must be a vector of integers");
  return convert(value, Element::I64);
}

Value Builder::iota(Value count) {
  return add({.kind = NodeKind::Iota, .element = Element::I32, .rank = 1, .inputs = {count}});
}

Value Builder::broadcast(Value value, Value shape, int result_rank, Axes axes,
                         std::vector<AxisRule> rules) {
  if (std::ssize(axes) != rank(value))
    fail("the broadcast dimensions [", join(axes),
         "] must have one entry for each of the operand's ", counted(rank(value), "dimension"));
  check_axes(axes, result_rank, "the list of broadcast dimensions");
  rules.resize(axes.size(), rules.size() == 1 ? rules[0] : AxisRule::Either);
  return add({.kind = NodeKind::Broadcast,
              .element = element(value),
              .rank = result_rank,
              .inputs = {value, as_shape(shape)},
              .axes = std::move(axes),
              .rules = std::move(rules)});
}

Value Builder::broadcast_like_numpy(Value value, Value shape, int result_rank) {
  return add({.kind = NodeKind::BroadcastLikeNumpy,
              .element = element(value),
              .rank = result_rank,
              .inputs = {value, as_shape(shape)}});
}

Value Builder::reshape(Value value, Value shape, int result_rank) {
  return add({.kind = NodeKind::Reshape,
              .element = element(value),
              .rank = result_rank,
              .inputs = {value, as_shape(shape)}});
}

Value Builder::slice(Value value, Value starts, Value limits, Value steps) {
  return add({.kind = NodeKind::Slice,
              .element = element(value),
              .rank = rank(value),
              .inputs = {value, as_shape(starts), as_shape(limits), as_shape(steps)}});
}

Value Builder::reverse(Value value, Axes axes) {
  check_axes(axes, rank(value), "the list of dimensions");
  return add({.kind = NodeKind::Reverse,
              .element = element(value),
              .rank = rank(value),
              .inputs = {value},
              .axes = std::move(axes)});
}

Value Builder::concatenate(Values operands, int64_t axis) {
  if (operands.empty()) fail("expected at least one operand");
  const Value first = operands[0];
  check_axes({axis}, rank(first), "the dimension");
  for (const Value operand : operands)
    if (rank(operand) != rank(first) || element(operand) != element(first))
      fail("the operands must have one rank and one element type");
  if (operands.size() == 1) return first;
  return add({.kind = NodeKind::Concatenate,
              .element = element(first),
              .rank = rank(first),
              .inputs = std::move(operands),
              .axis = static_cast<int>(axis)});
}

Value Builder::gather(Value value, Value indices, Axes axes, Value slice_shape) {
  check_axes(axes, rank(value), "start_index_map");
  return add({.kind = NodeKind::Gather,
              .element = element(value),
              .rank = rank(indices) - 1 + rank(value),
              .inputs = {value, as_index(indices), as_shape(slice_shape)},
              .axes = std::move(axes)});
}

Value Builder::update(Value value, Value update, Value starts) {
  if (rank(update) != rank(value) || element(update) != element(value))
    fail("the update must have the operand's rank and element type");
  if (rank(value) == 0) return update;
  return add({.kind = NodeKind::Update,
              .element = element(value),
              .rank = rank(value),
              .inputs = {value, update, as_shape(starts)}});
}

Value Builder::windows(Value value, const Values& sizes, const Values& steps,
                       const Values& dilations) {
  if (rank(value) == 0) return value;
  return add({.kind = NodeKind::Windows,
              .element = element(value),
              .rank = 2 * rank(value),
              .inputs = {value, vector(sizes), vector(steps), vector(dilations)}});
}

Values Builder::add_reduction(NodeKind kind, Reduction reduction, Values elements,
                              const Values& initials, const Axes& axes) {
  Node node = {
      .kind = kind,
      .rank = rank(elements[0]) - (kind == NodeKind::Scan ? 0 : static_cast<int>(axes.size())),
      .inputs = std::move(elements),
      .axes = axes,
      .reduction = static_cast<int>(graph_.reductions.size())};
  node.inputs.insert(node.inputs.end(), initials.begin(), initials.end());
  graph_.reductions.push_back(std::move(reduction));
  Values accumulators;
  for (const Value initial : initials) {
    node.element = element(initial);
    node.axis = static_cast<int>(accumulators.size());
    accumulators.push_back(add(node));
  }
  return accumulators;
}

Value Builder::refine(Value value, const TensorType& type) {
  if (element(value) != type.element)
    fail("the result has elements of type ", name_of(element(value)), ", but is declared as ",
         to_string(type));
  if (!type.extents) return value;
  const auto declared = static_cast<int>(type.extents->size());
  if (rank_or_unranked(value) != unranked && rank(value) != declared)
    fail("the result has rank ", rank(value), ", but is declared as ", to_string(type));
  if (rank_or_unranked(value) != unranked &&
      std::ranges::count(*type.extents, dynamic_extent) == declared)
    return value;
  return add({.kind = NodeKind::Refine,
              .element = type.element,
              .rank = declared,
              .inputs = {value},
              .axes = *type.extents});
}

Value Builder::define(Value result, Definition definition) {
  // An op that changes nothing may expand to its own operand.
  if (std::ranges::all_of(definition.operands, [&](Value operand) { return operand < result; }))
    graph_.nodes[result].definition = std::move(definition);
  return result;
}

Value Builder::shape_of(Value value) {
  return add({.kind = NodeKind::ShapeOf, .rank = 1, .inputs = {value}});
}

Value Builder::extent(Value value, int64_t axis, Element type) {
  check_axes({axis}, rank(value), "the dimension");
  return add({.kind = NodeKind::Extent,
              .element = type,
              .inputs = {value},
              .axis = static_cast<int>(axis)});
}

Values Builder::extents(Value value) {
  Values all(rank(value));
  for (size_t axis = 0; axis < all.size(); ++axis)
    all[axis] = extent(value, static_cast<int64_t>(axis));
  return all;
}

Value Builder::vector(const Values& scalars) {
  if (scalars.empty()) return integers({});
  const Value one = integers({1});
  Values entries;
  for (const Value scalar : scalars) entries.push_back(reshape(as_index(scalar), one, 1));
  return concatenate(entries, 0);
}

Value Builder::entry(Value vector, int64_t index) {
  return reshape(slice(as_shape(vector), integers({index}), integers({index + 1}), integers({1})),
                 integers({}), 0);
}

Value Builder::on_shapes(NodeKind kind, Values shapes) {
  for (Value& shape : shapes) shape = as_shape(shape);
  const bool boolean = kind == NodeKind::SameShapes || kind == NodeKind::Broadcastable;
  return add({.kind = kind,
              .element = boolean ? Element::I1 : Element::I64,
              .rank = kind == NodeKind::BroadcastShapes ? 1 : 0,
              .inputs = std::move(shapes)});
}

void Builder::require(Value condition, std::string message, Values values) {
  if (element(condition) != Element::I1) fail("the condition must be one i1");
  if (rank(condition) != 0)
    condition =
        reduce(*this, Op::And, condition, integer(1, Element::I1), axis_range(rank(condition)));
  if (origin(condition) == Origin::Kernels) {
    const Value holds = map(Op::Not, {if_taken(map(Op::Not, {condition}))});
    add({.kind = NodeKind::Verify, .inputs = {holds}, .message = std::move(message)});
    return;
  }
  values.insert(values.begin(), condition);
  add({.kind = NodeKind::Assert, .inputs = std::move(values), .message = std::move(message)});
}

Values Builder::choose(Value condition, const Values& first, const Values& second) {
  if (element(condition) != Element::I1 || rank_or_unranked(condition) != 0)
    fail("the condition must be one i1");
  if (first.size() != second.size())
    fail("the branches give ", first.size(), " and ", second.size(), " results");
  Values chosen;
  for (size_t i = 0; i < first.size(); ++i) {
    if (element(first[i]) != element(second[i]))
      fail("the branches give different types for result ", i);
    if (origin(condition) == Origin::Kernels) {
      const Values shapes = {shape_of(first[i]), shape_of(second[i])};
      require(on_shapes(NodeKind::SameShapes, shapes),
              "branches on data must give equal shapes, but these give [{0}] and [{1}]", shapes);
      chosen.push_back(map(Op::Select, {condition, first[i], second[i]}));
      continue;
    }
    const int rank = rank_or_unranked(first[i]) == rank_or_unranked(second[i])
                         ? rank_or_unranked(first[i])
                         : unranked;
    chosen.push_back(add({.kind = NodeKind::Choose,
                          .element = element(first[i]),
                          .rank = rank,
                          .inputs = {condition, first[i], second[i]}}));
  }
  return chosen;
}

}  // namespace stride0
