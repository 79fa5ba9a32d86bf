#include "graph/loops/loops.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "graph/builder/body.h"
#include "graph/builder/known.h"
#include "graph/builder/movement.h"
#include "graph/loops/components.h"
#include "graph/loops/recurrences.h"
#include "graph/reference/reference.h"

namespace stride0 {
namespace {

constexpr int most_written_iterations = 32;
constexpr int most_written_nodes = 6000;
/// Beyond this, an elementwise loop is quicker to compile as a loop, and runs as fast.
constexpr int most_written_cost = 250;
/// What one kernel can take.
constexpr size_t most_states = 8;
constexpr size_t most_inputs = 24;
constexpr int most_body_cost = 1000;

/// Whether two values are the same elementwise ops on the same values.
bool are_alike(const Builder& b, Value x, Value y, int& steps_left) {
  x = unrefined(b, x);
  y = unrefined(b, y);
  if (x == y) return true;
  const Node& p = b.node(x);
  const Node& q = b.node(y);
  if (--steps_left < 0 || p.kind != q.kind || p.element != q.element || p.op != q.op) return false;
  if (p.kind == NodeKind::Constant)
    return p.rank == 0 && q.rank == 0 && p.literal.value().at(0) == q.literal.value().at(0);
  const bool is_fill = p.kind == NodeKind::Broadcast && p.axes.empty() && q.axes.empty();
  return (p.kind == NodeKind::Map || is_fill) &&
         std::ranges::equal(data_inputs(p), data_inputs(q),
                            [&](Value a, Value c) { return are_alike(b, a, c, steps_left); });
}

class LoopBuilder {
 public:
  LoopBuilder(Builder& builder, const Values& initials, const LoopParts& parts)
      : b_(builder), parts_(parts), states_(initials), varying_(initials.size()) {
    std::iota(varying_.begin(), varying_.end(), 0);
  }

  Values build() {
    while (!varying_.empty()) {
      build_one_iteration();
      // JAX carries all that the body reads, whether it changes or not.
      const Values before = varying_;
      std::erase_if(varying_, [&](int state) {
        const auto i = std::ranges::find(before, state) - before.begin();
        return unrefined(b_, next_[i]) == carried_[i];
      });
      if (varying_ == before) return with_varying(finish());
      b_.roll_back(first_);
    }
    return states_;
  }

 private:
  [[nodiscard]] Values varying_of(const Values& states) const {
    Values values;
    for (const int state : varying_) values.push_back(states[state]);
    return values;
  }
  [[nodiscard]] Values with_varying(const Values& values) const {
    Values states = states_;
    for (size_t i = 0; i < values.size(); ++i) states[varying_[i]] = values[i];
    return states;
  }

  Values advance(const Values& varying) {
    const Values states = with_varying(varying);
    const Values next = parts_.body(states);
    if (next.size() != states.size())
      b_.fail("its body gives ", counted(next.size(), "value"), ", but takes ", states.size());
    for (size_t i = 0; i < next.size(); ++i) {
      if (b_.element(next[i]) != b_.element(states[i]) || b_.rank(next[i]) != b_.rank(states[i]))
        b_.fail("its body changes the rank or the element type of value ", i);
      if (b_.rank(next[i]) == 0) continue;
      const Values shapes = {b_.shape_of(states[i]), b_.shape_of(next[i])};
      b_.require(b_.on_shapes(NodeKind::SameShapes, shapes),
                 str("its body changes the shape of value ", i, " from [{0}] to [{1}]"), shapes);
    }
    return varying_of(next);
  }

  void build_one_iteration() {
    first_ = b_.next_value();
    carried_ = b_.open_loop(varying_of(states_));
    condition_ = parts_.condition(with_varying(carried_));
    if (b_.element(condition_) != Element::I1 || b_.rank(condition_) != 0)
      b_.fail("its condition must give one i1");
    test_ = b_.test(condition_, carried_);
    next_ = advance(carried_);
    b_.close_loop();
  }

  Values finish() {
    const std::optional<int> iterations = constant_iterations();
    const bool can_write =
        iterations && *iterations * (b_.next_value() - first_) <= most_written_nodes;
    const Value end = b_.next_value();
    const bool verifies = std::ranges::any_of(std::views::iota(first_, end), [&](Value value) {
      return b_.node(value).kind == NodeKind::Verify;
    });
    if (verifies) return can_write ? written_out(*iterations) : b_.repeat(test_, next_);
    if (const std::optional<Body> body = elementwise_body())
      if (!can_write || *iterations * body->function.cost() > most_written_cost)
        return in_kernels(*body);
    b_.roll_back(end);
    if (can_write) return written_out(*iterations);
    if (const std::optional<Values> finals =
            build_recurrence(b_, {first_, varying_of(states_), carried_, next_, condition_}))
      return *finals;
    b_.roll_back(end);
    const std::vector<bool> is_batch = batches();
    b_.roll_back(end);
    if (std::ranges::count(is_batch, true) > 0) return on_components(is_batch);
    return b_.repeat(test_, next_);
  }

  /// The states that an iteration can take apart; none, unless it can all.
  std::vector<bool> batches() {
    std::vector<bool> is_batch;
    is_batch.reserve(next_.size());
    for (size_t i = 0; i < next_.size(); ++i)
      is_batch.push_back(Components::is_a_batch(b_, carried_[i]) &&
                         Components::is_a_batch(b_, next_[i]) &&
                         b_.node(unrefined(b_, next_[i])).kind != NodeKind::Scatter);
    if (std::ranges::count(is_batch, true) == 0) return {};
    Components components(b_, test_ + 1, carried_);
    for (size_t i = 0; i < next_.size(); ++i)
      is_batch[i] ? void(components.of(next_[i])) : void(components.whole(next_[i]));
    return components.are_apart() ? is_batch : std::vector<bool>();
  }

  /// The same loop, with the components of each batch as states.
  Values on_components(const std::vector<bool>& is_batch) {
    b_.roll_back(first_);
    const Values initials = varying_of(states_);
    Values flat;
    std::vector<size_t> counts;
    for (size_t i = 0; i < initials.size(); ++i) {
      const Values own = is_batch[i] ? Components::cut(b_, initials[i]) : Values{initials[i]};
      flat.insert(flat.end(), own.begin(), own.end());
      counts.push_back(own.size());
    }
    const auto joined = [&](std::span<const Value> all) {
      Values states;
      for (size_t i = 0; i < initials.size(); all = all.subspan(counts[i++]))
        states.push_back(is_batch[i] ? Components::join(b_, all.first(counts[i]), initials[i])
                                     : all[0]);
      return states;
    };
    const auto condition = [&](const Values& states) {
      const Value first = b_.next_value();
      const Value goes_on = parts_.condition(with_varying(joined(states)));
      return Components(b_, first, states).whole(goes_on);
    };
    const auto body = [&](const Values& states) {
      const Value first = b_.next_value();
      const Values next = advance(joined(states));
      Components components(b_, first, states);
      Values all;
      for (size_t i = 0; i < next.size(); ++i)
        std::ranges::copy(is_batch[i] ? components.of(next[i]) : Values{components.whole(next[i])},
                          std::back_inserter(all));
      return all;
    };
    return joined(build_loop(b_, flat, {condition, body}));
  }

  /// Runs the scalars that follow from constants.
  std::optional<int> constant_iterations() {
    std::vector<std::optional<Bits>> states;
    for (const Value initial : varying_of(states_)) states.push_back(known_bits(b_, initial));
    for (int iteration = 0; iteration <= most_written_iterations; ++iteration) {
      std::vector<std::optional<Bits>> known = states;
      const auto bits = [&](Value value) {
        return value < first_ ? known_bits(b_, value) : known[value - first_];
      };
      for (Value value = first_ + static_cast<Value>(states.size()); value < b_.next_value();
           ++value) {
        const Node& node = b_.node(value);
        std::optional<Bits> own;
        if (node.rank == 0 && node.literal) own = node.literal->at(0);
        if (node.rank == 0 && node.kind == NodeKind::Refine) own = bits(node.inputs[0]);
        if (node.rank == 0 && node.kind == NodeKind::Map) {
          std::vector<Bits> operands;
          for (const Value input : node.inputs)
            if (const std::optional<Bits> operand = bits(input)) operands.push_back(*operand);
          if (operands.size() == node.inputs.size())
            own = evaluate_op(node.op, b_.element(node.inputs.back()), node.element, operands);
        }
        known.push_back(own);
      }
      const std::optional<Bits> goes_on = bits(condition_);
      if (!goes_on) break;
      if (goes_on->real == 0) return iteration;
      std::ranges::transform(next_, states.begin(), bits);
    }
    return std::nullopt;
  }

  Values written_out(int iterations) {
    b_.roll_back(first_);
    Values states = varying_of(states_);
    for (int iteration = 0; iteration < iterations; ++iteration) {
      states = advance(states);
      for (Value& state : states)
        if (const std::optional<Bits> bits = known_bits(b_, state))
          state = b_.scalar(b_.element(state), *bits);
    }
    return states;
  }

  /// A vectorised loop goes on while any element does, and its body keeps the others as they are.
  /// Gives the condition for each element, or else the loop's own.
  Value own_condition() {
    const Node& any = b_.node(unrefined(b_, condition_));
    if (any.kind != NodeKind::Map || any.op != Op::Or || known_bits(b_, any.inputs[0]) != Bits{})
      return condition_;
    const Node& reduction = b_.node(any.inputs[1]);
    if (reduction.kind != NodeKind::Reduce) return condition_;
    const auto& [order, body, only_last] = b_.reduction_of(reduction);
    if (order != Reduction::Commutative || body.scalars[body.outputs[0]].op != Op::Or)
      return condition_;
    for (size_t i = 0; i < next_.size(); ++i) {
      const Node& choice = b_.node(unrefined(b_, next_[i]));
      int steps_left = 4096;
      if (choice.kind != NodeKind::Map || choice.op != Op::Select ||
          choice.rank != b_.rank(reduction.inputs[0]) ||
          unrefined(b_, choice.inputs[2]) != carried_[i] ||
          !are_alike(b_, choice.inputs[0], reduction.inputs[0], steps_left))
        return condition_;
    }
    return reduction.inputs[0];
  }

  /// Whether the module's own ops make all tensor states equal in shape.
  bool have_one_shape() {
    std::map<Value, Value> leads;
    const auto lead = [&](Value value) {
      while (leads.contains(value)) value = leads[value];
      return value;
    };
    const auto unite = [&](Value x, Value y) {
      if (b_.rank_or_unranked(x) > 0 && lead(x) != lead(y)) leads[lead(y)] = lead(x);
    };
    for (Value value = first_; value < b_.next_value(); ++value)
      if (const Node& node = b_.node(value);
          node.kind == NodeKind::Map || node.kind == NodeKind::Refine)
        for (const Value input : node.inputs) unite(input, value);
    for (size_t i = 0; i < next_.size(); ++i) unite(carried_[i], next_[i]);
    const Value model = widest_state();
    return std::ranges::all_of(carried_, [&](Value state) {
      const auto is_equal = [&](int64_t axis) {
        return known_extent(b_, state, axis).equals(known_extent(b_, model, axis));
      };
      return b_.rank(state) == 0 || lead(state) == lead(model) ||
             (b_.rank(state) == b_.rank(model) &&
              std::ranges::all_of(axis_range(b_.rank(state)), is_equal));
    });
  }
  [[nodiscard]] Value widest_state() const {
    return std::ranges::max(carried_, {}, [&](Value state) { return b_.rank(state); });
  }

  std::optional<Body> traced(const Values& states, Values next) {
    next.push_back(kernel_condition_);
    std::optional<Body> body = try_trace(b_, first_, states, next);
    if (!body) return std::nullopt;
    const ScalarFunction real = with_real_operands(body->function);
    if (real.outputs.size() > most_states + 1 || real.inputs.size() > most_inputs ||
        real.cost() > most_body_cost)
      return std::nullopt;
    return body;
  }

  std::optional<Body> elementwise_body() {
    if (!have_one_shape()) return std::nullopt;
    kernel_condition_ = b_.if_taken(own_condition());
    return traced(carried_, next_);
  }

  Values iterate(const Body& body, const Values& initials, const Values& extents) {
    Values inputs = initials;
    inputs.insert(inputs.end(), body.captured.begin(), body.captured.end());
    inputs = real_parts(b_, inputs);
    for (Value& input : inputs)
      if (b_.rank(input) == 0 && !extents.empty()) input = fill(b_, input, extents);
    return from_real_parts(b_, b_.iterate(with_real_operands(body.function), inputs), initials);
  }

  /// Each element has its own copy of the scalar states. They follow only from each other, so a
  /// second loop gives their final values, if anything reads those.
  Values in_kernels(const Body& body) {
    const Values initials = varying_of(states_);
    Values scalars;
    Values scalar_initials;
    Values next_scalars;
    for (size_t i = 0; i < carried_.size(); ++i) {
      if (b_.rank(carried_[i]) != 0) continue;
      scalars.push_back(carried_[i]);
      scalar_initials.push_back(initials[i]);
      next_scalars.push_back(next_[i]);
    }
    if (!scalars.empty())
      scalars = iterate(traced(scalars, next_scalars).value(), scalar_initials, {});
    Values finals = iterate(body, initials, b_.extents(widest_state()));
    auto scalar = scalars.begin();
    for (size_t i = 0; i < finals.size(); ++i)
      if (b_.rank(carried_[i]) == 0) finals[i] = *scalar++;
    return finals;
  }

  Builder& b_;
  const LoopParts& parts_;
  Values states_;
  std::vector<int>
      varying_;  // the states that an iteration may change; the lists below are of those
  Value first_ = no_value;
  Values carried_;
  Value condition_ = no_value;
  Value test_ = no_value;
  Values next_;
  Value kernel_condition_ = no_value;
};

}  // namespace

Values build_loop(Builder& builder, const Values& initials, const LoopParts& parts) {
  return LoopBuilder(builder, initials, parts).build();
}

}  // namespace stride0
