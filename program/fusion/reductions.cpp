#include "program/fusion/reductions.h"

#include <set>

#include "program/fusion/unrolled_order.h"

namespace stride0 {
namespace {

/// Vectors along a row beat slices of it from this length on...
constexpr int64_t longest_unrolled_row = 4;
/// ...but windows overlap, and other axes do not lie along vectors.
constexpr int64_t longest_unrolled_axis = 16;
constexpr int64_t largest_unrolled_window = 32;

std::vector<int64_t> kept_axes(const Node& node, int rank) {
  std::vector<int64_t> kept;
  for (int64_t axis = 0; axis < rank; ++axis)
    if (node.kind == NodeKind::Scan || !std::ranges::binary_search(node.axes, axis))
      kept.push_back(axis);
  return kept;
}

Op op_of(const ScalarFunction& body) { return body.scalars[body.outputs[0]].op; }

}  // namespace

Reductions::Reductions(const Graph& graph, const Uses& uses, Shapes& shapes, Assembler& code,
                       Expressions& expressions, Stages& stages, Storage& values, Factors& factors,
                       bool for_gpu)
    : graph_(graph),
      uses_(uses),
      shapes_(shapes),
      code_(code),
      expressions_(expressions),
      stages_(stages),
      values_(values),
      factors_(factors),
      for_gpu_(for_gpu) {}

Expression Reductions::expression(Value value) {
  const Node& node = graph_.nodes[value];
  List& accumulators = done_[value - node.axis];
  if (accumulators.empty()) {
    const std::optional<List> unrolled = unroll(node);
    accumulators = unrolled ? *unrolled : add_stage(value - node.axis);
  }
  return accumulators[node.axis];
}

bool Reductions::is_unrolled(Value value) const {
  const std::vector<Register> views = expressions_.views({values_.pieces(value)[0].expression});
  return std::ranges::any_of(views, [&](Register view) {
    std::optional<Register> next = view;
    while (next && !unrolled_.contains(*next)) next = code_.view_behind(*next);
    return next.has_value();
  });
}

/// A start value over `shape`, of whose axes it has `axes`, unless it is a scalar.
Expression Reductions::initial(Value value, Register shape, const std::vector<int64_t>& axes) {
  if (graph_.nodes[value].rank == 0) return values_.viewed(value, {{Opcode::Broadcast, {shape}}});
  return values_.viewed(value, {{Opcode::Broadcast, {shape, code_.constant(axes)}}});
}

std::optional<Reductions::List> Reductions::unroll(const Node& node) {
  if (node.kind == NodeKind::Scan) return std::nullopt;
  const Reduction& reduction = graph_.reductions[node.reduction];
  if (reduction.order == Reduction::Products && !factors_.is_short(node)) return std::nullopt;
  Registers extents = shapes_.extents(node.inputs[0]);
  const auto rank = static_cast<int>(extents.size());
  Shape lengths;
  int64_t count = 1;
  for (const int64_t axis : node.axes) {
    const int64_t extent = lengths.emplace_back(code_.value_of(extents[axis]).value_or(0));
    if (extent <= 0 || extent > largest_unrolled_window / count) return std::nullopt;
    count *= extent;
    extents[axis] = code_.scalar(1);
  }

  List elements;
  for (const Value element : graph_.elements_of(node)) {
    if (!values_.is_whole(element)) values_.store(element);
    elements.push_back(values_.pieces(element)[0].expression);
  }
  const bool has_windows = std::ranges::any_of(expressions_.views(elements), [&](Register view) {
    std::optional<Register> next = view;
    while (next && code_.opcode_of(*next) != Opcode::Windows) next = code_.view_behind(*next);
    return next.has_value();
  });
  const bool ends_rows = node.axes.back() == rank - 1;
  const Expressions::Measure each = expressions_.measure(elements);
  const auto starts = graph_.initials_of(node);
  int start_inputs = 0;
  for (const Value start : starts) start_inputs += values_.measure(start).inputs;
  if ((!has_windows && count > (ends_rows ? longest_unrolled_row : longest_unrolled_axis)) ||
      count * std::max(each.inputs, 1) + start_inputs > runtime::max_inputs ||
      count * (each.cost + reduction.body.cost()) > most_kernel_cost)
    return std::nullopt;

  Registers kept;
  for (const int64_t axis : kept_axes(node, rank)) kept.push_back(extents[axis]);
  const Register shape = code_.list(kept);
  std::vector<List> steps(count);
  for (int64_t position = 0; position < count; ++position) {
    std::vector<int64_t> corner(rank);
    for (int64_t i = std::ssize(lengths) - 1, rest = position; i >= 0; rest /= lengths[i--])
      corner[node.axes[i]] = rest % lengths[i];
    const ViewOp slice{
        Opcode::Slice,
        {code_.constant(corner), code_.list(extents), code_.constant(Shape(rank, 1))}};
    for (const Value element : graph_.elements_of(node))
      steps[position].push_back(values_.viewed(element, {slice, {Opcode::Reshape, {shape}}}));
    if (count > 1)
      for (const Register view : expressions_.views(steps[position])) unrolled_.insert(view);
  }

  if (reduction.order == Reduction::Commutative) {
    List items;
    for (const List& step : steps) items.push_back(step[0]);
    int64_t row = ends_rows ? 1 : 0;
    for (int i = static_cast<int>(lengths.size()) - 1, axis = rank - 1;
         i >= 0 && node.axes[i] == axis; --i, --axis)
      row *= lengths[i];
    const Op op = op_of(reduction.body);
    // The order of these does not show, and an iteration would wait for a long chain.
    if (values_.is_in_a_routine() && (op == Op::Minimum || op == Op::Maximum)) row = count;
    return List{combine_in_order(expressions_, op, items, row)};
  }
  List state;
  if (reduction.order == Reduction::Selection) {
    state = steps.front();
    steps.erase(steps.begin());
  } else {
    for (const Value start : starts)
      state.push_back(
          initial(start, shape, kept_axes({}, rank - static_cast<int>(lengths.size()))));
  }
  for (const List& step : steps) {
    state.insert(state.end(), step.begin(), step.end());
    state = expressions_.apply(reduction.body, state);
  }
  return state;
}

/// Stores operands until one kernel can compute the others.
void Reductions::fit_in_a_kernel(const Node& node) {
  if (graph_.reductions[node.reduction].order == Reduction::Products)
    for (const Value element : graph_.elements_of(node)) factors_.prepare(element);
  const bool selects = graph_.reductions[node.reduction].order == Reduction::Selection;
  const std::span<const Value> operands =
      std::span(node.inputs).first(selects ? 1 : node.inputs.size());
  for (const Value operand : operands)
    if (values_.measure(operand).looks_up) values_.store(operand);
  values_.fit_in_a_kernel(operands, selects ? 1 : 0);
}

/// A product or a scan that is a result is written there. If only a scan's last row is read, each
/// overwrites the one before; but a GPU stores them in any order.
Register Reductions::destination(Value value) {
  const Node& node = graph_.nodes[value];
  if (graph_.reductions[node.reduction].order == Reduction::Products)
    return values_.place_for(value);
  if (node.kind != NodeKind::Scan)
    return code_.emit(Opcode::ScratchView, {shapes_.shape(value)}, bytes_of(node.element));
  if ((graph_.reductions[node.reduction].only_last >> node.axis & 1) == 0 ||
      (for_gpu_ && uses_.is_live(value)))
    return values_.place_for(value);
  Registers extents = shapes_.extents(value);
  extents[node.axes[0]] = code_.scalar(1);
  const Register row =
      code_.emit(Opcode::ScratchView, {code_.list(extents)}, bytes_of(node.element));
  return code_.emit(Opcode::Broadcast, {row, shapes_.shape(value)});
}

Reductions::List Reductions::add_stage(Value first) {
  const Node& node = graph_.nodes[first];
  const Reduction& reduction = graph_.reductions[node.reduction];
  const Register domain = shapes_.shape(node.inputs[0]);
  const int rank = graph_.nodes[node.inputs[0]].rank;
  const std::vector<int64_t> kept = kept_axes(node, rank);
  const auto initials = graph_.initials_of(node);
  fit_in_a_kernel(node);

  Draft stores{
      .kind = node.kind == NodeKind::Scan ? runtime::StageKind::Scan : runtime::StageKind::Reduce,
      .domain = domain};
  RegionOp& own =
      stores.op = {.kind = node.kind == NodeKind::Scan ? RegionOp::Scan : RegionOp::Reduce,
                   .body = reduction.body,
                   .selects = reduction.order == Reduction::Selection};
  if (reduction.order == Reduction::Associative) own.order = RegionOp::InRuns;
  if (node.kind == NodeKind::Reduce && reduction.order != Reduction::InSequence)
    own.order = node.axes.back() == rank - 1 ? RegionOp::InLanes : RegionOp::InRuns;
  if (reduction.order == Reduction::Products) own.order = RegionOp::InChains;
  for (const int64_t axis : node.axes) stores.reduced |= std::uint64_t{1} << axis;

  // The minimum or maximum of floats is quicker as one of integers, but for a GPU's f32.
  const Op op = op_of(reduction.body);
  const bool keyed = reduction.order == Reduction::Commutative && node.kind == NodeKind::Reduce &&
                     is(node.element, Floating) && (op == Op::Minimum || op == Op::Maximum) &&
                     (!for_gpu_ || node.element != Element::F32);
  const auto enter = [&](Expression value) {
    return keyed ? to_key(expressions_, op, value) : value;
  };
  if (keyed) own.body = ScalarFunction::of(op, integer_type(bits_of(node.element), Signed));

  if (own.selects) {
    stores.counter = code_.emit(Opcode::CounterView, {domain}, node.axes[0]);
    stores.starts =
        stores.roots = {values_.viewed(node.inputs[0], {}),
                        expressions_.apply(Op::Convert, graph_.nodes[node.inputs[1]].element,
                                           {expressions_.load(Element::I32, *stores.counter)})};
  } else {
    for (const Value start : initials) stores.starts.push_back(enter(initial(start, domain, kept)));
    for (const Value element : graph_.elements_of(node))
      stores.roots.push_back(enter(values_.viewed(element, {})));
  }

  std::vector<Store> when_empty;
  const Register is_empty = code_.both_guards(
      shapes_.guard(first), code_(IntegerOp::Equal, {code_.count(domain), code_.scalar(0)}));
  const Register shape = shapes_.shape(first);
  Registers places;
  for (size_t i = 0; i < initials.size(); ++i) {
    const Register place = places.emplace_back(destination(first + static_cast<Value>(i)));
    stores.targets.push_back(code_.emit(Opcode::Broadcast, {place, domain, code_.constant(kept)}));
    if (node.kind == NodeKind::Reduce && (is_empty == always || code_.value_of(is_empty) != 0))
      when_empty.push_back(
          {is_empty, shape, place,
           enter(initial(initials[i], shape, kept_axes({}, static_cast<int>(kept.size()))))});
  }
  stages_.add(when_empty);
  stages_.add(stores);

  List results;
  for (size_t i = 0; i < places.size(); ++i) {
    const Expression stored = values_.load_stored(own.body.inputs[i], places[i]);
    results.push_back(keyed ? from_key(expressions_, op, node.element, stored) : stored);
  }
  return results;
}

}  // namespace stride0
