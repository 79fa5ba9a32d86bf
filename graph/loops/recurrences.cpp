#include "graph/loops/recurrences.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "graph/builder/body.h"
#include "graph/builder/movement.h"
#include "graph/loops/induction.h"
#include "support/limits.h"

namespace stride0 {
namespace {

/// What one kernel can take.
constexpr size_t most_accumulators = 8;
constexpr size_t most_inputs = 24;
constexpr int most_body_cost = 1000;
/// Costlier work on the rows might be stored, for all the iterations at once.
constexpr int most_row_cost = 300;

class Recurrence {
 public:
  Recurrence(Builder& builder, const Iteration& iteration, const Induction& induction)
      : b_(builder),
        iteration_(iteration),
        induction_(induction),
        varying_(dependants(builder, iteration.first, iteration.carried)) {}

  std::optional<Values> build() {
    if (!count_iterations()) return std::nullopt;
    sort_states();
    if (!have_one_shape()) return std::nullopt;

    Values parameters;
    Values results;
    Values initials;
    for (const size_t state : states_) {
      parameters.push_back(iteration_.carried[state]);
      results.push_back(unrefined(b_, iteration_.next[state]));
      initials.push_back(iteration_.initials[state]);
    }
    // A row that follows from the states is one more accumulator, which nothing reads.
    const std::set<Value> recurrent = dependants(b_, iteration_.first, parameters);
    bool scans = false;
    for (Output& output : outputs_) {
      const Value plain = without_first_axis(output.row);
      if (plain != no_value) output.row = plain;
      if (!recurrent.contains(output.row)) continue;
      if (plain == no_value || b_.rank(plain) != b_.rank(parameters[0])) return std::nullopt;
      scans = true;
      if (std::ranges::count(results, output.row) > 0) continue;
      results.push_back(output.row);
      parameters.push_back(placeholder(b_, b_.element(output.row)));
      initials.push_back(parameters.back());
    }

    Values reduced;
    if (!states_.empty()) {
      const std::optional<Body> body = try_trace(b_, iteration_.first, parameters, results);
      if (body) reduced = reduction(*body, initials, scans, unstacked(results));
      if (reduced.empty()) return std::nullopt;
    }
    Values finals = iteration_.initials;
    for (const size_t state : counters_)
      finals[state] =
          b_.map(Op::Add, {finals[state], b_.convert(iterations_, b_.element(finals[state]))});
    for (size_t i = 0; i < states_.size(); ++i)
      finals[states_[i]] = scans ? last_row(reduced[i]) : reduced[i];
    for (const auto& [state, row, direction] : outputs_) {
      if (recurrent.contains(row)) {
        finals[state] = reduced[std::ranges::find(results, row) - results.begin()];
      } else {
        if (!lift({row})) return std::nullopt;
        finals[state] = reshape_to(b_, over(row, row), b_.extents(finals[state]));
      }
      finals[state] = walked(finals[state], direction);
    }
    return finals;
  }

 private:
  /// A state whose rows are all written, and never read.
  struct Output {
    size_t state;
    Value row;
    Direction direction;
  };

  [[nodiscard]] Value operand_of(Value access, int index) const {
    return b_.node(access).definition.value().operands[index];
  }

  [[nodiscard]] bool all_have_room(std::span<const Value> values) const {
    return std::ranges::all_of(values, [&](Value value) { return has_room_for_an_axis(value); });
  }
  [[nodiscard]] bool has_room_for_an_axis(Value value) const {
    const int rank = b_.rank_or_unranked(unrefined(b_, value));
    return rank != unranked && rank < limits::rank;
  }

  /// As an extent, which the host knows.
  bool count_iterations() {
    for (const Value value : varying_) {
      const Node& node = b_.node(value);
      if (!has_room_for_an_axis(value) || !all_have_room(data_inputs(node)) ||
          (node.definition && !all_have_room(node.definition->operands)))
        return false;
      if (iterations_ == no_value && (induction_.reads(value) || induction_.writes(value)))
        iterations_ = b_.extent(operand_of(value, 0), 0);
    }
    return iterations_ != no_value && all_have_room(iteration_.next);
  }

  void sort_states() {
    for (size_t state = 0; state < iteration_.carried.size(); ++state) {
      const Value next = unrefined(b_, iteration_.next[state]);
      const std::optional<Direction> direction = induction_.writes(next);
      if (induction_.counts(state)) {
        counters_.push_back(state);
      } else if (direction && unrefined(b_, operand_of(next, 0)) == iteration_.carried[state]) {
        outputs_.push_back({state, unrefined(b_, operand_of(next, 1)), *direction});
      } else {
        states_.push_back(state);
      }
    }
  }

  /// The first's axes, against those of the second from `first_axis` on.
  [[nodiscard]] bool have_equal_extents(Value a, Value c, int first_axis = 0) const {
    return b_.rank(a) + first_axis == b_.rank(c) &&
           std::ranges::all_of(axis_range(b_.rank(a)), [&](int64_t axis) {
             return induction_.are_equal(known_extent(b_, a, axis),
                                         known_extent(b_, c, axis + first_axis));
           });
  }
  [[nodiscard]] bool have_one_shape() const {
    return std::ranges::all_of(states_, [&](size_t state) {
      return have_equal_extents(iteration_.carried[state], iteration_.carried[states_[0]]);
    });
  }

  /// What a row was before it got its first axis, of extent 1; no_value if it was made otherwise.
  [[nodiscard]] Value without_first_axis(Value row) const {
    const Node& node = b_.node(row);
    const bool adds_it =
        node.kind == NodeKind::Reshape ||
        (node.kind == NodeKind::Broadcast && node.axes == axis_range(node.rank - 1, 1));
    return adds_it && has_room_for_an_axis(node.inputs[0]) &&
                   have_equal_extents(node.inputs[0], row, 1)
               ? unrefined(b_, node.inputs[0])
               : no_value;
  }

  /// As Reduction::only_last.
  [[nodiscard]] std::uint64_t unstacked(const Values& results) const {
    std::uint64_t bits = 0;
    for (const Value result : results | std::views::reverse)
      for (int part = 0; part < (is(b_.element(result), ComplexKind) ? 2 : 1); ++part)
        bits = 2 * bits + (std::ranges::count(outputs_, result, &Output::row) == 0 ? 1 : 0);
    return bits;
  }

  /// Empty if it does not fit a kernel.
  Values reduction(Body body, Values initials, bool scans, std::uint64_t only_last) {
    // The elements give the domain its shape, so there must be one.
    if (body.captured.empty()) {
      body.captured.push_back(b_.integer(0, Element::I1));
      body.function.inputs.push_back(Element::I1);
    }
    const ScalarFunction real = with_real_operands(body.function);
    if (real.outputs.size() > most_accumulators || real.inputs.size() > most_inputs ||
        real.cost() > most_body_cost || !lift(body.captured))
      return {};
    // Each element may repeat the others' work. A scan's results are as large as any of it.
    const auto is_larger_work = [&](Value value) {
      return larger_work_.contains(unrefined(b_, value));
    };
    if (!scans && std::ranges::count_if(body.captured, is_larger_work) * row_cost_ > most_row_cost)
      return {};
    const Value model = initials[0];
    Values elements;
    for (const Value value : body.captured) elements.push_back(over(value, model));
    for (Value& initial : initials)
      if (scans && b_.rank(initial) > 0) initial = repeated(initial, model);
    return from_real_parts(
        b_,
        b_.add_reduction(scans ? NodeKind::Scan : NodeKind::Reduce,
                         {Reduction::InSequence, real, only_last}, real_parts(b_, elements),
                         real_parts(b_, initials), {0}),
        initials);
  }

  /// The slices and updates have checked that there is one.
  Value last_row(Value rows) {
    Values extents = b_.extents(rows);
    extents.erase(extents.begin());
    const Value last = b_.map(Op::Subtract, {iterations_, b_.integer(1)});
    return reshape_to(b_, slice_axis(b_, rows, 0, last, iterations_), extents);
  }

  Value walked(Value rows, Direction direction) {
    return direction == Direction::Forward ? rows : b_.reverse(rows, {0});
  }

  // To lift a value is to compute it for all the iterations at once, along a new first axis.

  Values extents_over(Value like) {
    Values extents = b_.extents(like);
    extents.insert(extents.begin(), iterations_);
    return extents;
  }
  Value spread(Value value, Value like, Axes axes) {
    return b_.broadcast(value, b_.vector(extents_over(like)), b_.rank(like) + 1, std::move(axes),
                        {AxisRule::Checked});
  }
  Value repeated(Value value, Value like) {
    return spread(value, like, axis_range(b_.rank(value), 1));
  }
  /// Of a scalar, or of a value with the shape of `like`.
  Value over(Value value, Value like) {
    if (!varying_.contains(value)) return repeated(value, like);
    const Value lifted = lifted_.at(value);
    return b_.rank(value) == b_.rank(like) ? lifted : spread(lifted, like, {0});
  }

  bool lift(const Values& values) {
    std::set<Value> needed(values.begin(), values.end());
    for (auto value = varying_.rbegin(); value != varying_.rend(); ++value)
      if (needed.contains(*value) && !induction_.reads(*value))
        for (const Value input : data_inputs(b_.node(*value))) needed.insert(input);
    return std::ranges::all_of(needed, [&](Value value) {
      return !varying_.contains(value) || lifted_.contains(value) ||
             (lifted_[value] = lift_node(value)) != no_value;
    });
  }

  /// no_value if it cannot be.
  Value lift_node(Value value) {
    if (const std::optional<Direction> direction = induction_.reads(value)) {
      const Value rows = operand_of(value, 0);
      if (varying_.contains(rows)) return no_value;
      const Value in_order = walked(rows, *direction);
      return reshape_to(b_, in_order, extents_over(value));
    }
    const Node node = b_.node(value);
    const Values& in = node.inputs;
    if (varying_.contains(node.guard) ||
        std::ranges::any_of(std::span(in).subspan(data_inputs(node).size()),
                            [&](Value extents) { return varying_.contains(extents); }))
      return no_value;
    // Fusion may store such work before it moves it.
    if (node.kind != NodeKind::Map && node.kind != NodeKind::Refine && !in.empty() &&
        larger_work_.contains(unrefined(b_, in[0])))
      return no_value;
    note_size(value, node);
    const auto after = [&](Value first, Value list) {
      return b_.concatenate({b_.vector({first}), list}, 0);
    };
    Axes axes = node.axes;
    for (int64_t& axis : axes) ++axis;
    switch (node.kind) {
      case NodeKind::Carried: return lift_counter(value);
      case NodeKind::Refine: return lifted_.at(in[0]);
      case NodeKind::Reshape: return reshape_to(b_, lifted_.at(in[0]), extents_over(value));
      case NodeKind::Broadcast:
        axes.insert(axes.begin(), 0);
        return spread(lifted_.at(in[0]), value, axes);
      case NodeKind::Slice:
        return b_.slice(lifted_.at(in[0]), after(b_.integer(0), in[1]), after(iterations_, in[2]),
                        after(b_.integer(1), in[3]));
      case NodeKind::Gather: {
        // The axes of the indices come before the slice's.
        Axes order = axis_range(node.rank + 1);
        const auto iterations = order.begin() + b_.rank(in[1]) - 1;
        std::rotate(order.begin(), iterations, iterations + 1);
        return transpose(b_, b_.gather(lifted_.at(in[0]), in[1], axes, after(iterations_, in[2])),
                         order);
      }
      case NodeKind::Reverse: return b_.reverse(lifted_.at(in[0]), axes);
      case NodeKind::Map: return lift_map(value, node);
      default: return no_value;
    }
  }

  void note_size(Value value, const Node& node) {
    const auto is_larger = [&](Value input) {
      return !varying_.contains(input) || larger_.contains(input);
    };
    const auto sets_no_bound = [&](Value input) { return b_.rank(input) == 0 || is_larger(input); };
    if (node.rank == 0) return;
    if (node.kind == NodeKind::Map) {
      if (!std::ranges::all_of(node.inputs, sets_no_bound)) return;
      larger_work_.insert(value);
    } else if (!is_larger(node.inputs[0]) && !expands(value, node)) {
      return;
    }
    larger_.insert(value);
  }

  [[nodiscard]] bool expands(Value value, const Node& node) const {
    if (node.kind != NodeKind::Broadcast) return false;
    return !std::ranges::all_of(axis_range(node.rank), [&](int64_t axis) {
      const KnownInteger extent = known_extent(b_, value, axis);
      const int64_t from = std::ranges::find(node.axes, axis) - node.axes.begin();
      return extent.constant() == 1 ||
             (from < std::ssize(node.axes) &&
              induction_.are_equal(extent, known_extent(b_, node.inputs[0], from)));
    });
  }

  Value lift_counter(Value value) {
    for (const size_t state : counters_)
      if (iteration_.carried[state] == value)
        return b_.map(Op::Add, {iota_along(b_, {iterations_}, 0, b_.element(value)),
                                iteration_.initials[state]});
    return no_value;
  }

  Value lift_map(Value value, const Node& node) {
    row_cost_ += Scalar{Scalar::Apply, node.element, 0, node.op}.cost();
    if (row_cost_ > most_row_cost) return no_value;
    Values operands;
    for (const Value input : node.inputs)
      operands.push_back(b_.rank(input) == 0 && !varying_.contains(input) ? input
                                                                          : over(input, value));
    if (node.op == Op::Convert) return b_.convert(operands[0], node.element);
    if (node.op == Op::Bitcast) return b_.reinterpret(operands[0], node.element);
    return b_.map(node.op, operands);
  }

  Builder& b_;
  const Iteration& iteration_;
  const Induction& induction_;
  std::set<Value> varying_;  // from iteration to iteration
  Value iterations_ = no_value;
  std::vector<size_t> counters_;
  std::vector<Output> outputs_;
  std::vector<size_t> states_;  // the others
  std::map<Value, Value> lifted_;
  // Of the lifted values, those that may be larger than any row that is read, and the maps among
  // them. Storing one for all the iterations would take memory out of proportion.
  std::set<Value> larger_;
  std::set<Value> larger_work_;
  int row_cost_ = 0;
};

}  // namespace

std::optional<Values> build_recurrence(Builder& builder, const Iteration& iteration) {
  const std::optional<Induction> induction = Induction::of(builder, iteration);
  return induction ? Recurrence(builder, iteration, *induction).build() : std::nullopt;
}

}  // namespace stride0
