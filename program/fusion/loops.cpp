#include "program/fusion/loops.h"

#include <utility>

namespace stride0 {
namespace {

/// Cheaper work on earlier values is done again in each iteration, which saves storing them.
constexpr int least_stored_cost = 4;

}  // namespace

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

void Loops::store_what_it_reads(Value first) {
  const auto ends_it = [&](const Node& node) {
    return node.kind == NodeKind::Repeat && graph_.nodes[node.inputs[0]].loop == first;
  };
  for (Value value = first; value == first || !ends_it(graph_.nodes[value - 1]); ++value) {
    const Node& node = graph_.nodes[value];
    const bool starts_it = node.kind == NodeKind::Carried && node.loop == first;
    if (starts_it || (!uses_.is_live(value) && !ends_it(node))) continue;
    for (const Value input : data_inputs(node)) {
      if (input >= first) continue;
      const Expressions::Measure work = values_.measure(input);
      if (!values_.is_whole(input) || work.counts ||
          (work.cost >= least_stored_cost && work.inputs > 0))
        values_.store(input);
    }
  }
}

Expression Loops::carried(Value value) {
  const Node& node = graph_.nodes[value];
  Loop& loop = loops_[node.loop];
  if (value == node.loop) store_what_it_reads(value);
  loop.places.push_back(values_.start_from(value, node.inputs[0], {}, true));
  if (const Node& next = graph_.nodes[value + 1];
      next.kind != NodeKind::Carried || next.loop != node.loop) {
    loop.flag = new_flag();
    loop.first_register = code_.next_register();
    loop.before = values_.snapshot();
    stages_.add_control(runtime::StageKind::Enter, loop.flag);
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
}

Expression Loops::repeated(Value value) {
  const Node& node = graph_.nodes[value];
  Loop& loop = loops_[graph_.nodes[node.inputs[0]].loop];
  if (!std::exchange(loop.is_closed, true)) {
    values_.hand_over(std::span(graph_.nodes[node.inputs[0]].inputs).subspan(1),
                      std::span(node.inputs).subspan(1), loop.places, loop.first_register);
    stages_.add_control(runtime::StageKind::Repeat, loop.flag);
    code_.forget_views_from(loop.first_register);
    values_.restore(loop.before);
  }
  return values_.load_stored(node.element, loop.places[node.axis]);
}

}  // namespace stride0
