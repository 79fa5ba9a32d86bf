// The reference evaluator's look-ups, scatters and loops.
#include <algorithm>

#include "graph/reference/reference.h"

namespace stride0 {
namespace {

/// In scalar ops: a second or two.
constexpr int64_t most_loop_work = 1 << 24;

}  // namespace

void Reference::spend(int64_t work) {
  if (outer_ != nullptr) return outer_->spend(work);
  loop_work_ += work;
  if (loop_work_ > most_loop_work)
    throw TooMuchWork("a loop is too long for the reference evaluator");
}

/// The element of a Lookup's or Scatter's first input that goes with a position of the domain.
std::optional<int64_t> Reference::indexed(const Node& node, const Layout& domain, int64_t index,
                                          bool clamps) {
  const Layout& operand = layout(node.inputs[0]);
  const std::span<const Value> indices = data_inputs(node).last(node.axes.size());
  int64_t found = 0;
  for (int64_t axis = 0; axis < std::ssize(node.places); ++axis) {
    const int64_t place = node.places[axis];
    const auto which = std::ranges::find(node.axes, axis) - node.axes.begin();
    const int64_t start = which == std::ssize(indices) ? 0 : integer(indices[which], index);
    const int64_t last = operand.extents[axis] - (place < 0 ? 1 : domain.extents[place]);
    if (!clamps && (start < 0 || start > last)) return std::nullopt;
    found += operand.strides[axis] * (std::clamp<int64_t>(start, 0, last) +
                                      (place < 0 ? 0 : domain.coordinate(index, place)));
  }
  return found;
}

Bits Reference::looked_up(Value value, int64_t index) {
  const Node& node = graph_.nodes[value];
  return at(node.inputs[0], indexed(node, layout(value), index, true).value());
}

Bits Reference::scattered(Value value, int64_t index) {
  const Node& node = graph_.nodes[value];
  const std::span<const Value> operands = graph_.states_of(node);
  const ScalarFunction& body = graph_.reductions[node.reduction].body;
  const auto elements = std::span(node.inputs).first(body.inputs.size()).subspan(operands.size());
  const auto [entry, is_new] = reduced_.try_emplace(value - node.axis);
  std::unordered_map<int64_t, State>& changed = entry->second;
  const Layout& domain = layout(elements[0]);
  for (int64_t position = 0; is_new && position < domain.count; ++position) {
    const size_t learnt_before = learnt_.size();
    if (const std::optional<int64_t> place = indexed(node, domain, position, false)) {
      State& state = changed[*place];
      for (size_t i = state.size(); i < operands.size(); ++i)
        state.push_back(at(operands[i], *place));
      for (const Value element : elements) state.push_back(at(element, position));
      evaluate_step(body, state, scalars_);
      state.resize(operands.size());
    }
    forget_since(learnt_before);
  }
  const auto found = changed.find(index);
  return found != changed.end() ? found->second[node.axis] : at(operands[node.axis], index);
}

Bits Reference::iterated(Value value, int64_t index) {
  const Node& node = graph_.nodes[value];
  const ScalarFunction& body = graph_.reductions[node.reduction].body;
  const size_t states = graph_.states_of(node).size();
  State now;
  for (const Value input : node.inputs) now.push_back(at(input, index));
  while (true) {
    State next = now;
    next.resize(now.size() + 1);
    evaluate_step(body, next, scalars_);
    if (next[states].real == 0) return now[node.axis];
    std::copy_n(next.begin(), states, now.begin());
    spend(std::ssize(body.scalars));
  }
}

Bits Reference::repeated(Value value, int64_t index) {
  const Node& node = graph_.nodes[value];
  const Node& test = graph_.nodes[node.inputs[0]];
  const Value end = value - node.axis;
  if (!repeated_.contains(end)) {
    std::vector<Tensor> states;
    for (const Value carried : std::span(test.inputs).subspan(1))
      states.push_back(tensor_of(graph_.nodes[carried].inputs[0]));
    while (true) {
      Reference iteration(graph_, arguments_);
      iteration.outer_ = this;
      iteration.first_ = test.loop;
      iteration.carried_ = states;
      spend(std::ssize(graph_.nodes));
      if (iteration.element(test.inputs[0], 0).real == 0) break;
      for (size_t i = 0; i < states.size(); ++i) {
        spend(states[i].count() * 8);
        states[i] = iteration.tensor_of(node.inputs[1 + i]);
      }
    }
    repeated_[end] = states;
  }
  return repeated_[end][node.axis].at(index);
}

}  // namespace stride0
