#include "program/fusion/loops.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "program/loops/routines.h"
#include "runtime/plan/plan.h"

namespace stride0 {
namespace {

/// Cheaper work on earlier values is done again in each iteration, which saves storing them.
constexpr int least_stored_cost = 4;
constexpr Op counting_ops[] = {Op::Convert, Op::Add,     Op::Subtract, Op::Multiply,
                               Op::Divide,  Op::Minimum, Op::Maximum};

}  // namespace

Loops::Loops(const Graph& graph, const Uses& uses, Shapes& shapes, Assembler& code, Stages& stages,
             Storage& values)
    : graph_(graph),
      uses_(uses),
      shapes_(shapes),
      code_(code),
      stages_(stages),
      values_(values),

      ends_(graph.loop_ends()),
      reaches_(graph.nodes.size()) {
  if (ends_.empty()) return;
  const auto outer_loop = [&](const Node& node) {
    return node.kind == NodeKind::Carried ? graph.nodes[ends_.at(node.loop)].loop : node.loop;
  };
  for (auto value = static_cast<Value>(graph.nodes.size()); value-- > 0;) {
    const auto takes_it_in = [&](Value reader) {
      const Node& node = graph.nodes[reader];
      return ends_.contains(outer_loop(node)) || node.kind == NodeKind::Repeat ||
             (reaches_[reader] && node.reduction < 0 && node.kind != NodeKind::Carried);
    };
    const auto is_small_argument = [&] {
      return graph.nodes[value].kind == NodeKind::Argument &&
             code.value_of(code.count(shapes.shape(value))).value_or(INT64_MAX) <= few_elements;
    };
    reaches_[value] = std::ranges::any_of(uses.readers(value), takes_it_in) || is_small_argument();
  }
}

Expression Loops::iterated(Value value) {
  const Node& node = graph_.nodes[value];
  const Value first = value - node.axis;
  Registers& places = loops_[first].places;
  if (places.empty()) {
    values_.fit_in_a_kernel(node.inputs, 0);
    std::vector<Expression> roots;
    roots.reserve(node.inputs.size());
    for (const Value input : node.inputs) roots.push_back(values_.viewed(input, {}));
    while (places.size() < graph_.states_of(node).size())
      places.push_back(values_.place_for(first + static_cast<Value>(places.size())));
    stages_.add({.kind = runtime::StageKind::Map,
                 .domain = shapes_.shape(value),
                 .op = {.kind = RegionOp::Loop, .body = graph_.reductions[node.reduction].body},
                 .roots = roots,
                 .targets = places});
  }
  return values_.load_stored(node.element, places[node.axis]);
}

void Loops::store_before_it_expands(Value value) {
  const auto expands = [&](Value reader) {
    const NodeKind kind = graph_.nodes[reader].kind;
    return reaches_[reader] && (kind == NodeKind::Broadcast || kind == NodeKind::Windows);
  };
  const Node& node = graph_.nodes[value];
  if (reaches_[value] && node.rank > 0 && values_.is_whole(value) && !values_.is_in_a_routine() &&
      node.kind != NodeKind::Broadcast && node.kind != NodeKind::Windows &&
      std::ranges::any_of(uses_.readers(value), expands) &&
      !values_.is_affine(values_.pieces(value)[0].expression))
    values_.store_densely(value);
}

void Loops::store_what_it_reads(Value first) {
  for (Value value = first; value <= ends_.at(first); ++value) {
    const Node& node = graph_.nodes[value];
    const bool starts_it = node.kind == NodeKind::Carried && node.loop == first;
    if (starts_it || (!uses_.is_live(value) && value < ends_.at(first))) continue;
    for (const Value input : data_inputs(node)) {
      if (input >= first) continue;
      const Expressions::Measure work = values_.measure(input);
      // What is costly has been stored before it expands.
      const bool expands = graph_.nodes[unrefined(graph_, input)].kind == NodeKind::Broadcast;
      if (!values_.is_whole(input) || work.counts ||
          (work.cost >= least_stored_cost && work.inputs > 0 && !expands))
        values_.store(input);
      const Assembler::Guarded guarded(code_, shapes_.guard(input));
      if (!values_.is_affine(values_.pieces(input)[0].expression)) values_.store_densely(input);
    }
  }
}

Expression Loops::carried(Value value) {
  const Node& node = graph_.nodes[value];
  Loop& loop = loops_[node.loop];
  if (value == node.loop) {
    values_.nest_in_a_routine(1);
    store_what_it_reads(value);
  }
  loop.places.push_back(
      values_.start_from(value, node.axis == 0 ? node.inputs[0] : no_value, {}, true));
  if (const Node& next = graph_.nodes[value + 1];
      next.kind != NodeKind::Carried || next.loop != node.loop) {
    loop.flag = new_flag();
    loop.first_register = code_.next_register();
    loop.before = values_.snapshot();
    stages_.add_control(runtime::StageKind::Enter, loop.flag);
    code_.forget_gathers();
  }
  return values_.load_stored(node.element, loop.places.back());
}

void Loops::test(Value value) {
  const Node& node = graph_.nodes[value];
  const bool verifies = node.kind == NodeKind::Verify;
  const Register flag = verifies ? new_flag() : loops_[node.loop].flag;
  stages_.add(std::vector<Store>{
      {shapes_.guard(value), code_.constant({}), flag, values_.viewed(node.inputs[0], {})}});
  stages_.add_control(verifies ? runtime::StageKind::Verify : runtime::StageKind::Test, flag,
                      graph_.locations[node.location].say(node.message));
  if (verifies || !code_.program().knobs.for_gpu) return;
  int depth = 0;
  for (Value outer = graph_.nodes[ends_.at(node.loop)].loop; ends_.contains(outer);
       outer = graph_.nodes[ends_.at(outer)].loop)
    ++depth;
  if (const std::optional<Register> count = iterations_of(node);
      count && depth < runtime::most_counted_loops) {
    stages_.drafts().back().parameters = {*count};
    stages_.drafts().back().number = depth;
  }
}

bool Loops::is_known_to_the_host(Value value, int& steps_left) const {
  const Node& node = graph_.nodes[unrefined(graph_, value)];
  if (--steps_left < 0 || node.rank != 0 || !is(node.element, Logical)) return false;
  return node.kind == NodeKind::Constant || node.kind == NodeKind::Extent ||
         (node.kind == NodeKind::Map && std::ranges::count(counting_ops, node.op) > 0 &&
          std::ranges::all_of(
              node.inputs, [&](Value input) { return is_known_to_the_host(input, steps_left); }));
}

/// Of `for (i = first; i < limit; ++i)`, where constants and extents give both.
std::optional<Register> Loops::iterations_of(const Node& test) {
  const auto node_of = [&](Value value) -> const Node& {
    return graph_.nodes[unrefined(graph_, value)];
  };
  const Node& less = node_of(test.inputs[0]);
  if (less.kind != NodeKind::Map || less.op != Op::Less) return std::nullopt;
  const Value counter = unrefined(graph_, less.inputs[0]);
  const auto state = std::ranges::find(test.inputs | std::views::drop(1), counter);
  if (state == test.inputs.end() || node_of(counter).axis != 0 ||
      !is(node_of(counter).element, Signed))
    return std::nullopt;
  const Node& next = node_of(graph_.nodes[ends_.at(test.loop)].inputs[state - test.inputs.begin()]);
  const Value first = node_of(counter).inputs[0];
  int steps_left = 64;
  if (next.kind != NodeKind::Map || next.op != Op::Add ||
      unrefined(graph_, next.inputs[0]) != counter ||
      !std::ranges::all_of(std::array{first, less.inputs[1], next.inputs[1]},
                           [&](Value value) { return is_known_to_the_host(value, steps_left); }) ||
      code_.value_of(shapes_.values(next.inputs[1])) != 1)
    return std::nullopt;
  const Register from = shapes_.values(first);
  return code_(IntegerOp::Subtract,
               {code_(IntegerOp::Maximum, {shapes_.values(less.inputs[1]), from}), from});
}

Expression Loops::repeated(Value value) {
  const Node& node = graph_.nodes[value];
  Loop& loop = loops_[graph_.nodes[node.inputs[0]].loop];
  if (!std::exchange(loop.is_closed, true)) {
    values_.hand_over(std::span(graph_.nodes[node.inputs[0]].inputs).subspan(1),
                      std::span(node.inputs).subspan(1), loop.places, loop.first_register);
    stages_.add_control(runtime::StageKind::Repeat, loop.flag);
    values_.nest_in_a_routine(-1);
    code_.forget_views_from(loop.first_register);
    values_.restore(loop.before);
  }
  return values_.load_stored(node.element, loop.places[node.axis]);
}

}  // namespace stride0
