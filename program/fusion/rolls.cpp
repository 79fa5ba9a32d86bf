#include "program/fusion/rolls.h"

#include "graph/builder/movement.h"
#include "program/fusion/sharing.h"

namespace stride0 {
namespace {

constexpr int64_t longest_roll = 8;

/// Element i of the result is element i + distance of the operand, around the axis.
struct Roll {
  Value operand;
  int axis;
  int64_t distance;
};

/// Positions from `first` up to the extent plus `end`, where those outside wrap around.
struct Reach {
  int64_t first = 0;
  int64_t end = 0;

  friend bool operator==(const Reach&, const Reach&) = default;
};
using Reaches = std::vector<Reach>;

/// The two slices that it joins, if they are of one value.
std::optional<std::pair<Value, Value>> joined_slices(const Graph& graph, const Node& node) {
  if (node.kind != NodeKind::Concatenate || node.inputs.size() != 2) return std::nullopt;
  const Value first = unrefined(graph, node.inputs[0]);
  const Value second = unrefined(graph, node.inputs[1]);
  const Node& a = graph.nodes[first];
  const Node& b = graph.nodes[second];
  if (a.kind != NodeKind::Slice || b.kind != NodeKind::Slice ||
      unrefined(graph, a.inputs[0]) != unrefined(graph, b.inputs[0]))
    return std::nullopt;
  return std::pair(first, second);
}

std::map<Value, Roll> find_rolls(const Graph& graph, const Uses& uses) {
  std::map<Value, Roll> rolls;
  const auto may_roll = [&](const Node& node) { return joined_slices(graph, node).has_value(); };
  if (std::ranges::none_of(graph.nodes, may_roll)) return rolls;
  Program program;
  Assembler code(program);
  Shapes shapes(graph, code);
  for (Value value = 0; value < std::ssize(graph.nodes); ++value) {
    const Node& node = graph.nodes[value];
    const auto slices = joined_slices(graph, node);
    if (!slices || !uses.is_live(value)) continue;
    const Assembler::Guarded guarded(code, shapes.guard(value));
    const auto list = [&](Value slice, int input) {
      return code.spread(shapes.values(graph.nodes[slice].inputs[input]), node.rank);
    };
    const auto is = [&](Value slice, int input, const Registers& wanted) {
      return std::ranges::equal(list(slice, input), wanted,
                                [&](Register a, Register b) { return code.difference(a, b) == 0; });
    };
    const auto [tail, head] = *slices;
    const Value operand = graph.nodes[tail].inputs[0];
    const Registers extents = shapes.extents(operand);
    const Register seam = list(tail, 1)[node.axis];
    const auto with_seam = [&](Registers own) {
      own[node.axis] = seam;
      return own;
    };
    const Registers zeros(node.rank, code.scalar(0));
    const Registers ones(node.rank, code.scalar(1));
    if (!is(tail, 1, with_seam(zeros)) || !is(tail, 2, extents) || !is(tail, 3, ones) ||
        !is(head, 1, zeros) || !is(head, 2, with_seam(extents)) || !is(head, 3, ones))
      continue;
    for (const std::optional<int64_t> distance :
         {code.value_of(seam), code.difference(seam, extents[node.axis])})
      if (distance && *distance != 0 && *distance >= -longest_roll && *distance <= longest_roll)
        rolls.try_emplace(value, Roll{operand, node.axis, *distance});
  }
  return rolls;
}

class Rewriting {
 public:
  Rewriting(const Graph& graph, std::map<Value, Roll> rolls)
      : old_(graph),
        rolls_(std::move(rolls)),
        new_{graph.signature, {}, {}, graph.locations, graph.reductions, graph.notes},
        b_(new_),
        follows_a_roll_(graph.nodes.size()),
        needs_(graph.nodes.size()) {
    for (Value value = 0; value < std::ssize(graph.nodes); ++value) {
      const Node& node = graph.nodes[value];
      const bool is_elementwise = (node.kind == NodeKind::Map || node.kind == NodeKind::Refine) &&
                                  std::ranges::none_of(node.inputs, [&](Value input) {
                                    return graph.nodes[input].rank == unranked;
                                  });
      follows_a_roll_[value] =
          rolls_.contains(value) ||
          (is_elementwise && node.rank > 0 && std::ranges::any_of(node.inputs, [&](Value input) {
             return is_extended_for(input, value);
           }));
    }
    find_needs();
  }

  Graph run() && {
    for (Value value = 0; value < std::ssize(old_.nodes); ++value) {
      renamed_.push_back(b_.adopt(old_.nodes[value], renamed_));
      if (follows_a_roll_[value] && !needs_[value].empty()) extend(value);
    }
    for (const Value result : old_.results) new_.results.push_back(renamed_[result]);
    return std::move(new_);
  }

 private:
  /// A value whose ghost cells are copies of its other end.
  struct Copy {
    Value wrapped = no_value;
    Reaches reaches;
  };

  /// Whether the ghost cells of `value` are computed, and not copied, for that reader.
  [[nodiscard]] bool is_extended_for(Value value, Value reader) const {
    const Node& node = old_.nodes[value];
    return follows_a_roll_[value] && node.guard == old_.nodes[reader].guard &&
           node.loop == old_.nodes[reader].loop;
  }

  static void widen(Reaches& all, const Reaches& more) {
    if (all.empty()) all = more;
    for (size_t axis = 0; axis < all.size(); ++axis)
      all[axis] = {std::min(all[axis].first, more[axis].first),
                   std::max(all[axis].end, more[axis].end)};
  }

  [[nodiscard]] Reaches needed_of_operands(Value value) const {
    Reaches reaches = needs_[value];
    if (const auto roll = rolls_.find(value); roll != rolls_.end()) {
      reaches[roll->second.axis].first += roll->second.distance;
      reaches[roll->second.axis].end += roll->second.distance;
    }
    return reaches;
  }

  void find_needs() {
    std::vector<bool> is_read(old_.nodes.size());  // as it stands
    for (const Value result : old_.results) is_read[result] = true;
    for (auto value = static_cast<Value>(old_.nodes.size()); value-- > 0;) {
      const Node& node = old_.nodes[value];
      if (follows_a_roll_[value] && is_read[value]) widen(needs_[value], Reaches(node.rank));
      if (!follows_a_roll_[value] && (is_read[value] || node.kind == NodeKind::Verify))
        for (const Value input : data_inputs(node)) is_read[input] = true;
      if (needs_[value].empty()) continue;
      const auto roll = rolls_.find(value);
      for (const Value input : roll != rolls_.end() ? Values{roll->second.operand} : node.inputs) {
        if (is_extended_for(input, value)) {
          widen(needs_[input], needed_of_operands(value));
          continue;
        }
        is_read[input] = true;
        if (old_.nodes[input].rank != 0)
          widen(copies_[{input, node.guard, node.loop}].reaches, needed_of_operands(value));
      }
    }
  }

  /// Adds the nodes that compute a value over all that is needed of it.
  void extend(Value value) {
    const Value checked = renamed_[value];
    const Values extents = b_.extents(checked);
    const Reaches reaches = needed_of_operands(value);
    const auto operand = [&](Value input) {
      if (old_.nodes[input].rank == 0) return renamed_[input];
      if (is_extended_for(input, value))
        return part_of(extended_.at(input), needs_[input], reaches, extents);
      if (reaches == Reaches(reaches.size())) return renamed_[input];
      const auto& [wrapped, has] = wrap(input, value, extents);
      return part_of(wrapped, has, reaches, extents);
    };
    Node node = b_.node(checked);
    if (const auto roll = rolls_.find(value); roll != rolls_.end()) {
      extended_[value] = operand(roll->second.operand);
    } else if (node.kind == NodeKind::Refine) {
      extended_[value] = operand(old_.nodes[value].inputs[0]);
    } else {
      std::ranges::transform(old_.nodes[value].inputs, node.inputs.begin(), operand);
      extended_[value] = b_.adopt(std::move(node));
    }
    const auto covers = [](Reach reach) { return reach.first <= 0 && reach.end >= 0; };
    if (std::ranges::all_of(needs_[value], covers))
      renamed_[value] = part_of(extended_[value], needs_[value], Reaches(extents.size()), extents);
  }

  Value plus(Value extent, int64_t more) { return b_.map(Op::Add, {extent, b_.integer(more)}); }

  Value part_of(Value whole, const Reaches& has, const Reaches& wanted, const Values& extents) {
    if (has == wanted) return whole;
    Values starts;
    Values limits;
    for (size_t axis = 0; axis < has.size(); ++axis) {
      starts.push_back(b_.integer(wanted[axis].first - has[axis].first));
      limits.push_back(plus(extents[axis], wanted[axis].end - has[axis].first));
    }
    return slice_by(b_, whole, starts, limits, Values(has.size(), b_.integer(1)));
  }

  const Copy& wrap(Value value, Value reader, const Values& extents) {
    Copy& copy = copies_.at({value, old_.nodes[reader].guard, old_.nodes[reader].loop});
    auto& [wrapped, reaches] = copy;
    if (wrapped != no_value) return copy;
    // A roll is checked to be no longer than its axis. Several together may be.
    Shape sure(reaches.size());
    if (const auto roll = rolls_.find(reader); roll != rolls_.end())
      sure[roll->second.axis] = std::abs(roll->second.distance);
    for (size_t axis = 0; axis < reaches.size(); ++axis) {
      Reach& reach = reaches[axis];
      if (reach != Reach{}) sure[axis] = std::max<int64_t>(sure[axis], 1);
      if (std::max(reach.first, -reach.end) > sure[axis])
        reach = {std::min<int64_t>(reach.first, 0), std::max<int64_t>(reach.end, 0)};
    }
    if (const std::optional<Value> scalar = filler_of(renamed_[value])) {
      Values longer;
      for (size_t axis = 0; axis < reaches.size(); ++axis)
        longer.push_back(plus(extents[axis], reaches[axis].end - reaches[axis].first));
      wrapped = fill(b_, *scalar, longer);
    } else {
      wrapped = wrap_from(0, renamed_[value], reaches, sure);
    }
    return copy;
  }

  [[nodiscard]] std::optional<Value> filler_of(Value value) const {
    const Node& node = b_.node(unrefined(new_, value));
    if (node.kind != NodeKind::Broadcast || !node.axes.empty()) return std::nullopt;
    return node.inputs[0];
  }

  /// Each piece is a slice of the value itself, and none of another piece.
  Value wrap_from(int axis, Value value, const Reaches& reaches, const Shape& sure) {
    if (axis == std::ssize(reaches)) return value;
    const auto [first, end] = reaches[axis];
    const Value extent = b_.extent(value, axis);
    const auto repeated = [&](int64_t count) {
      return count <= sure[axis] ? value : tiled(value, axis, count);
    };
    Values parts;
    if (first < 0) {
      const Value source = repeated(-first);
      const Value limit = b_.extent(source, axis);
      parts.push_back(slice_axis(b_, source, axis, plus(limit, first), limit));
    }
    parts.push_back(first <= 0 && end >= 0
                        ? value
                        : slice_axis(b_, value, axis, b_.integer(std::max<int64_t>(first, 0)),
                                     plus(extent, std::min<int64_t>(end, 0))));
    if (end > 0)
      parts.push_back(slice_axis(b_, repeated(end), axis, b_.integer(0), b_.integer(end)));
    for (Value& part : parts) part = wrap_from(axis + 1, part, reaches, sure);
    return b_.concatenate(parts, axis);
  }

  /// The value as often in a row as it takes to have `count` positions: nearly always once.
  Value tiled(Value value, int axis, int64_t count) {
    Values extents = b_.extents(value);
    const Value extent = b_.map(Op::Maximum, {extents[axis], b_.integer(1)});
    const Value times = plus(b_.map(Op::Divide, {b_.integer(count - 1), extent}), 1);
    Values apart = extents;
    apart.insert(apart.begin() + axis, times);
    Axes axes = axis_range(std::ssize(apart));
    axes.erase(axes.begin() + axis);
    extents[axis] = b_.map(Op::Multiply, {extents[axis], times});
    return reshape_to(b_,
                      b_.broadcast(value, b_.vector(apart), static_cast<int>(apart.size()), axes,
                                   {AxisRule::Checked}),
                      extents);
  }

  const Graph& old_;
  std::map<Value, Roll> rolls_;
  Graph new_;
  Builder b_;
  std::vector<bool> follows_a_roll_;  // through elementwise ops
  std::vector<Reaches> needs_;        // of those; empty if nothing needs the value
  Values renamed_;
  std::map<Value, Value> extended_;
  std::map<std::tuple<Value, Value, Value>, Copy> copies_;  // by value, branch and loop
};

}  // namespace

std::optional<Graph> with_ghost_cells(const Graph& graph) {
  const Uses uses(graph);
  std::map<Value, Roll> rolls = find_rolls(graph, uses);
  if (rolls.empty()) return std::nullopt;
  return Rewriting(graph, std::move(rolls)).run();
}

}  // namespace stride0
