#include "program/loops/branches.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "graph/builder/known.h"
#include "program/fusion/uses.h"
#include "program/loops/graph_copy.h"

namespace stride0 {
namespace {

/// Up to this cost, computing both sides is quicker than a branch, and they fuse with their
/// neighbours.
constexpr int most_selected_cost = 40;
/// In a loop, a Select copies a state that a side leaves as it is. That is as cheap up to this
/// size.
constexpr int64_t most_selected_elements = 64;

/// The places of its four marks.
using Branch = std::array<Value, 4>;

class Branches {
 public:
  explicit Branches(Graph& graph)
      : graph_(graph), known_(graph), uses_(graph), copy_(graph), b_(copy_.builder()) {
    std::vector<Branch> open;
    for (Value value = 0; value < std::ssize(graph.nodes); ++value) {
      const Node& node = graph.nodes[value];
      if (node.kind != NodeKind::Side) continue;
      if (node.axis == 0) open.emplace_back();
      open.back()[node.axis] = value;
      if (node.axis < 3) continue;
      if (is_wasteful(open.back())) wasteful_[open.back()[0]] = open.back();
      open.pop_back();
    }
  }

  Graph run() && {
    copy_nodes(0, static_cast<Value>(graph_.nodes.size()));
    return std::move(copy_).finish();
  }

 private:
  static auto between(Value first, Value end) { return std::views::iota(first + 1, end); }

  [[nodiscard]] Values selects_of(const Branch& branch) const {
    Values selects;
    for (const Value value : between(branch[2], branch[3]))
      if (const Node& node = graph_.nodes[value];
          node.kind == NodeKind::Map && node.op == Op::Select && uses_.is_live(value))
        selects.push_back(value);
    return selects;
  }

  [[nodiscard]] bool is_large(Value value) const {
    int64_t elements = 1;
    for (int axis = 0; axis < graph_.nodes[value].rank; ++axis) {
      const int64_t extent = known_extent(known_, value, axis).constant().value_or(INT64_MAX);
      elements *= std::min(extent, most_selected_elements + 1);
      if (elements > most_selected_elements) return true;
    }
    return false;
  }

  [[nodiscard]] bool is_wasteful(const Branch& branch) const {
    const Values selects = selects_of(branch);
    if (selects.empty() || std::ranges::any_of(selects, [&](Value select) {
          return graph_.nodes[select].rank == unranked;
        }))
      return false;
    int cost = 0;
    for (const Value value : between(branch[0], branch[2])) {
      const Node& node = graph_.nodes[value];
      if (!uses_.is_live(value)) continue;
      if (node.reduction >= 0 || node.kind == NodeKind::Update || node.kind == NodeKind::Repeat)
        return true;
      if (node.kind == NodeKind::Map)
        cost += Scalar{Scalar::Apply, node.element, 0, node.op}.cost();
    }
    const auto copies_a_state = [&](Value select) {
      const Values& in = graph_.nodes[select].inputs;
      return std::min(unrefined(known_, in[1]), unrefined(known_, in[2])) < branch[0] &&
             is_large(select);
    };
    return cost > most_selected_cost || (graph_.nodes[branch[0]].loop != no_value &&
                                         std::ranges::any_of(selects, copies_a_state));
  }

  /// The value from before the branch that this one is, but for updates; else no_value.
  [[nodiscard]] Value base_of(Value value, const Branch& branch) const {
    while (value > branch[0]) {
      const Node& node = graph_.nodes[value];
      switch (node.kind) {
        case NodeKind::Refine:
        case NodeKind::Update: value = node.inputs[0]; break;
        case NodeKind::Scatter: value = node.inputs[node.axis]; break;
        case NodeKind::Repeat:
          value = graph_.nodes[graph_.nodes[node.inputs[0]].inputs[1 + node.axis]].inputs[0];
          break;
        default:
          if (node.kind != NodeKind::Map || node.op != Op::Select ||
              graph_.nodes[node.inputs[0]].rank != 0 ||
              graph_.nodes[node.inputs[1]].rank != graph_.nodes[node.inputs[2]].rank)
            return no_value;
          if (const Value base = base_of(node.inputs[1], branch); base != no_value) return base;
          value = node.inputs[2];
      }
    }
    return value;
  }

  void copy_nodes(Value first, Value end) {
    for (Value value = first; value < end; ++value) {
      if (const auto branch = wasteful_.find(value); branch != wasteful_.end()) {
        split(branch->second);
        value = branch->second[3];
      } else {
        copy_.copy(value);
      }
    }
  }

  struct Result {
    Value select;
    Value base;    // or no_value
    Value so_far;  // in the new graph; no_value until a side has given it
  };

  void split(const Branch& branch) {
    // These copies only give shapes, and make the checks on them.
    for (const Value value : between(branch[0], branch[3]))
      if (graph_.nodes[value].kind != NodeKind::Verify) copy_.copy(value);
    std::vector<Result> results;
    for (const Value select : selects_of(branch)) {
      Value base = base_of(graph_.nodes[select].inputs[1], branch);
      if (base == no_value) base = base_of(graph_.nodes[select].inputs[2], branch);
      if (std::ranges::count(results, base, &Result::base) > 0) base = no_value;
      results.push_back({select, base, base != no_value ? copy_.renamed(base) : no_value});
    }
    for (const int side : {0, 1}) {
      // Anything else that needs a value of the side takes its first copy.
      Values first_copies;
      for (const Value value : between(branch[side], branch[side + 1]))
        first_copies.push_back(copy_.renamed(value));
      run_side(branch, side, results);
      for (Value value = branch[side]; const Value own : first_copies) copy_.renamed(++value) = own;
    }
    for (const Result& result : results) copy_.renamed(result.select) = result.so_far;
  }

  /// If this side runs, the other has not, so each state still starts as its base.
  void run_side(const Branch& branch, int side, std::vector<Result>& results) {
    const auto given = [&](const Result& result) {
      return graph_.nodes[result.select].inputs[1 + side];
    };
    std::vector<Result*> changed;
    for (Result& result : results)
      if (result.base == no_value ||
          unrefined(known_, given(result)) != unrefined(known_, result.base))
        changed.push_back(&result);
    const auto verifies = [&](Value value) { return graph_.nodes[value].kind == NodeKind::Verify; };
    if (changed.empty() && std::ranges::none_of(between(branch[side], branch[side + 1]), verifies))
      return;

    const Node mark = b_.node(copy_.copy(branch[side]));
    const Value is_due = side == 0 ? mark.inputs[0] : b_.map(Op::Not, mark.inputs);
    const Value loop = b_.next_value();
    const auto add = [&](NodeKind kind, Value like, Values inputs, int axis, Value in) {
      return b_.adopt({.kind = kind,
                       .element = b_.element(like),
                       .rank = b_.rank(like),
                       .inputs = std::move(inputs),
                       .axis = axis,
                       .guard = mark.guard,
                       .location = mark.location,
                       .loop = in});
    };
    Values carried = {add(NodeKind::Carried, is_due, {is_due}, 0, loop)};
    for (const Result* const result : changed) {
      const bool is_new = result->so_far == no_value;
      const Value initial = is_new ? copy_.renamed(result->select) : result->so_far;
      carried.push_back(add(NodeKind::Carried, initial, {initial}, is_new ? 1 : 0, loop));
    }
    Values tested = carried;
    tested.insert(tested.begin(), carried[0]);
    Values next = {add(NodeKind::Test, is_due, tested, 1, loop), b_.integer(0, Element::I1)};

    // Within the side, a base is its state; afterwards it is itself again.
    std::vector<std::pair<Value, Value>> outside;
    auto state = carried.begin() + 1;
    for (Result& result : results) {
      const bool changes = std::ranges::count(changed, &result) > 0;
      const Value now = changes ? *state++ : result.so_far;
      if (result.base != no_value)
        outside.emplace_back(result.base, std::exchange(copy_.renamed(result.base), now));
    }
    const Value old_loop = graph_.nodes[branch[0]].loop;
    copy_.renamed_loop(old_loop) = loop;
    copy_nodes(branch[side] + 1, branch[side + 1]);
    for (const Result* const result : changed) next.push_back(copy_.renamed(given(*result)));
    copy_.renamed_loop(old_loop) = mark.loop;
    for (const auto& [base, own] : outside) copy_.renamed(base) = own;

    add(NodeKind::Repeat, is_due, next, 0, mark.loop);
    for (int i = 1; Result* const result : changed) {
      result->so_far = add(NodeKind::Repeat, carried[i], next, i, mark.loop);
      ++i;
    }
  }

  const Graph& graph_;
  Builder known_;  // of the old graph, only to ask for extents
  Uses uses_;
  GraphCopy copy_;
  Builder& b_;
  std::map<Value, Branch> wasteful_;  // by their first marks
};

}  // namespace

Graph with_one_side_of_branches(Graph graph) { return Branches(graph).run(); }

}  // namespace stride0
