#include "program/fusion/indexing.h"

#include <algorithm>

#include "graph/builder/body.h"

namespace stride0 {
namespace {

/// A look-up that picks few elements computes just those, if their expression is this small.
constexpr int most_picked_inputs = 3;
constexpr int most_picked_cost = 100;

}  // namespace

Registers Indexing::window_of(const Node& node, Value domain) {
  const Registers extents = shapes_.extents(domain);
  Registers window;
  for (const int64_t place : node.places)
    window.push_back(place < 0 ? code_.scalar(1) : extents[place]);
  return window;
}

Expression Indexing::from_host(Register scalar, Element type, Value domain) {
  if (const std::optional<int64_t> known = code_.value_of(scalar))
    return expressions_.constant(type, {encode_integer(type, *known)});
  const Register view = code_.emit(Opcode::ListView, {scalar, code_.constant({})});
  return expressions_.apply(
      Op::Convert, type,
      {expressions_.load(Element::I64,
                         code_.emit(Opcode::Broadcast, {view, shapes_.shape(domain)}))});
}

/// In a signed type of 32 bits where that holds every index, since vectors have more of those.
std::vector<Indexing::Index> Indexing::indices_of(const Node& node, Value domain) {
  const Registers extents = shapes_.extents(node.inputs[0]);
  const Registers window = window_of(node, domain);
  std::vector<Index> indices;
  for (const Value value : data_inputs(node).last(node.axes.size())) {
    const int64_t axis = node.axes[indices.size()];
    const Element own = graph_.nodes[value].element;
    const bool is_short = code_.value_of(extents[axis]).value_or(INT64_MAX) <= INT32_MAX;
    const Element type =
        own == Element::I32 || bits_of(own) < 32 || (own == Element::U32 && is_short)
            ? Element::I32
            : Element::I64;
    Expression given = values_.viewed(value, {});
    if (own == integer_type(bits_of(type), Unsigned))
      given = expressions_.apply(
          Op::Minimum, own, {given, expressions_.constant(own, {~0ULL >> (65 - bits_of(type))})});
    Register last = code_(IntegerOp::Subtract, {extents[axis], window[axis]});
    if (type == Element::I32) last = code_(IntegerOp::Minimum, {last, code_.scalar(INT32_MAX)});
    indices.push_back(
        {expressions_.apply(Op::Convert, type, {given}), from_host(last, type, domain)});
  }
  return indices;
}

Register Indexing::table_of(const Node& node, Register plain, Value domain) {
  const Register window = code_.emit(Opcode::Table, {plain, code_.list(window_of(node, domain))});
  return code_.emit(Opcode::Broadcast,
                    {window, shapes_.shape(domain), code_.constant(node.places)});
}

/// A position that is the same throughout the domain is then only an offset.
Expression Indexing::settled(Expression position, Value domain) {
  return values_.stored_as_a_scalar(position, shapes_.shape(domain)).value_or(position);
}

std::optional<AffineView> Indexing::known_view(Register view) {
  return values_.is_in_a_routine() ? affine_view(code_, view) : std::nullopt;
}

/// In real elements.
Expression Indexing::offset_in(const Node& node, Register plain, Element type,
                               const std::vector<Expression>& indices, Value domain) {
  const std::optional<AffineView> known = known_view(plain);
  std::optional<Expression> sum;
  for (size_t i = 0; i < indices.size(); ++i) {
    const Register stride =
        known ? code_(IntegerOp::Multiply,
                      {known->strides[node.axes[i]], code_.scalar(is(type, ComplexKind) ? 2 : 1)})
              : code_(IntegerOp::Divide, {code_.emit(Opcode::Stride, {plain}, node.axes[i], 1),
                                          code_.scalar(bytes_of(part_of(type)))});
    const Expression term =
        expressions_.apply(Op::Multiply, Element::I64,
                           {expressions_.apply(Op::Convert, Element::I64, {indices[i]}),
                            from_host(stride, Element::I64, domain)});
    sum = sum ? expressions_.apply(Op::Add, Element::I64, {*sum, term}) : term;
  }
  return sum.value_or(expressions_.constant(Element::I64, {}));
}

Expression Indexing::looked_up(Value value) {
  const Node& node = graph_.nodes[value];
  const Value operand = node.inputs[0];
  const auto axes = static_cast<int>(node.axes.size());
  const Expressions::Measure work = values_.measure(operand);
  const bool picks = node.axis != 0 && work.inputs <= most_picked_inputs &&
                     work.cost <= most_picked_cost && axes <= 2;
  if (!values_.is_whole(operand) || work.counts || work.looks_up ||
      (work.cost > 0 && work.inputs > 0 && !picks))
    values_.store(operand);
  if (values_.is_in_a_routine() && !values_.is_affine(values_.viewed(operand, {})))
    values_.store_densely(operand);
  const Expression source = values_.viewed(operand, {});
  const int tables = static_cast<int>(expressions_.views({source}).size());
  values_.fit_in_a_kernel(data_inputs(node).subspan(1), axes + tables * (axes + 2));

  std::vector<Expression> clamped;
  for (const auto [given, last] : indices_of(node, value)) {
    const Element type = expressions_.element(given);
    const Expression positive =
        expressions_.apply(Op::Maximum, type, {given, expressions_.constant(type, {})});
    clamped.push_back(expressions_.apply(Op::Minimum, type, {positive, last}));
  }
  const Registers window = window_of(node, value);
  // A list is copied if it is not dense, which a slice of one element would not repay.
  const bool picks_elements = axes == 1 && window.size() == 1 && code_.value_of(window[0]) == 1 &&
                              (node.places[0] < 0 || node.axis == 0);
  return expressions_.map_loads(source, [&](Element type, Register view) {
    // In a dense list, the index is the offset.
    const std::optional<AffineView> known = known_view(view);
    const bool is_list = picks_elements && !is(type, ComplexKind) &&
                         (!known || code_.value_of(known->strides[0]) == 1);
    const Register plain = known ? view : code_.emit(Opcode::Plain, {view}, is_list ? 1 : 0);
    const Expression offset =
        settled(is_list ? clamped[0] : offset_in(node, plain, type, clamped, value), value);
    const Register table = table_of(node, plain, value);
    if (!is(type, ComplexKind)) return expressions_.look_up(type, table, offset);
    const auto part = [&](int which) {
      return expressions_.look_up(part_of(type), code_.emit(Opcode::Component, {table}, which),
                                  offset);
    };
    return expressions_.apply(Op::Complex, type, {part(0), part(1)});
  });
}

Expression Indexing::scattered(Value value) {
  const Node& node = graph_.nodes[value];
  Registers& places = scattered_[value - node.axis];
  if (places.empty()) places = add_scatter(value - node.axis);
  return values_.load_stored(node.element, places[node.axis]);
}

Registers Indexing::add_scatter(Value first) {
  const Node& node = graph_.nodes[first];
  const Reduction& reduction = graph_.reductions[node.reduction];
  const std::span<const Value> bases = graph_.states_of(node);
  const std::span<const Value> operands = std::span(node.inputs).subspan(bases.size());
  const Value domain = operands[0];
  values_.fit_in_a_kernel(operands, 2 * static_cast<int>(node.axes.size()));
  // Several results must be laid out alike, since they share the offset.
  Registers places;
  for (const Value base : bases)
    places.push_back(values_.start_from(first + static_cast<Value>(places.size()), base, operands,
                                        bases.size() == 1));

  const Register has_elements =
      code_(IntegerOp::Less, {code_.scalar(0), code_.count(shapes_.shape(first))});
  const Assembler::Guarded guarded(code_, code_.both_guards(shapes_.guard(first), has_elements));
  std::vector<Expression> roots;
  for (const Value element : operands.first(operands.size() - node.axes.size()))
    std::ranges::copy(expressions_.real_parts(values_.viewed(element, {})),
                      std::back_inserter(roots));
  std::vector<Expression> indices;
  Expression valid = expressions_.constant(Element::I1, {1});
  for (const auto [given, last] : indices_of(node, domain)) {
    // As unsigned, a negative index is too large.
    const Element type = integer_type(bits_of(expressions_.element(given)), Unsigned);
    const Expression fits = expressions_.apply(Op::LessEqual, Element::I1,
                                               {expressions_.apply(Op::Bitcast, type, {given}),
                                                expressions_.apply(Op::Bitcast, type, {last})});
    valid = indices.empty() ? fits : expressions_.apply(Op::And, Element::I1, {valid, fits});
    indices.push_back(given);
  }
  roots.insert(roots.end(),
               {settled(offset_in(node, places[0], node.element, indices, domain), domain),
                settled(valid, domain)});
  Registers targets;
  for (const Register place : places) targets.push_back(table_of(node, place, domain));
  if (is(node.element, ComplexKind))
    targets = {code_.emit(Opcode::Component, targets, 0),
               code_.emit(Opcode::Component, targets, 1)};
  const bool is_real = std::ranges::none_of(reduction.body.inputs,
                                            [](Element type) { return is(type, ComplexKind); });
  const RegionOp::Order order =
      reduction.order == Reduction::Once ? RegionOp::AnyOrder : RegionOp::InSequence;
  stages_.add({.kind = runtime::StageKind::Scatter,
               .domain = shapes_.shape(domain),
               .op = {.kind = RegionOp::Scatter,
                      .order = order,
                      .body = is_real ? reduction.body : with_real_operands(reduction.body)},
               .roots = roots,
               .targets = targets});
  return places;
}

}  // namespace stride0
