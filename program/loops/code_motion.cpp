#include "program/loops/code_motion.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "graph/builder/known.h"
#include "program/loops/graph_copy.h"

namespace stride0 {
namespace {

/// A value of this many elements may be stored, however few it is made from.
constexpr int64_t few_elements = 1 << 12;

bool ends_a_block(const Node& node) {
  return node.kind == NodeKind::Carried || node.kind == NodeKind::Test ||
         node.kind == NodeKind::Repeat || node.kind == NodeKind::Side;
}

class CodeMotion {
 public:
  explicit CodeMotion(Graph& graph) : graph_(graph), b_(graph), ends_(graph.loop_ends()) {}

  Graph run() {
    hoist();
    sink();
    Values order(graph_.nodes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](Value value) { return places_[value]; });
    GraphCopy copy(graph_);
    // Each use of an iota comes with its own, which a loop would store again.
    std::map<Recipe, Value> known;
    std::set<Value> from_extents;
    for (const Value value : order) {
      Builder& b = copy.builder();
      const Value own = copy.copy(value, loops_[value]);
      if (!follows_from_extents(b.node(own), from_extents)) continue;
      copy.renamed(value) = known.emplace(recipe_of(b.node(own)), own).first->second;
      from_extents.insert(own);
    }
    return std::move(copy).finish();
  }

 private:
  using Recipe = std::tuple<NodeKind, Op, Element, int, Axes, std::vector<AxisRule>, Values, Shape,
                            std::string>;
  static Recipe recipe_of(const Node& node) {
    const auto bytes = node.literal ? node.literal->bytes() : decltype(node.literal->bytes())();
    return {node.kind,
            node.op,
            node.element,
            node.axis,
            node.axes,
            node.rules,
            node.inputs,
            node.literal ? node.literal->shape() : Shape{node.rank},
            {bytes.begin(), bytes.end()}};
  }
  static bool follows_from_extents(const Node& node, const std::set<Value>& others) {
    if (node.loop != no_value || node.guard != no_value) return false;
    switch (node.kind) {
      case NodeKind::Extent: return true;
      case NodeKind::Constant: return node.rank <= 1;
      case NodeKind::Iota:
      case NodeKind::Map:
      case NodeKind::Reshape:
      case NodeKind::Broadcast:
      case NodeKind::Concatenate:
      case NodeKind::Refine:
        return std::ranges::all_of(node.inputs,
                                   [&](Value input) { return others.contains(input); });
      default: return false;
    }
  }

  /// What a value would take in memory, beside what it is made from.
  enum class Size : std::uint8_t { Filled, Expanded, Like };

  static int place_before(Value value) { return 2 * value; }

  [[nodiscard]] bool expands(Value value) const {
    const Node& node = graph_.nodes[value];
    int64_t elements = 1;
    bool grows = node.kind != NodeKind::Broadcast;
    for (int axis = 0; axis < node.rank; ++axis) {
      const KnownInteger extent = known_extent(b_, value, axis);
      elements *= std::clamp<int64_t>(extent.constant().value_or(INT64_MAX), 0, few_elements + 1);
      elements = std::min(elements, few_elements + 1);
      const int64_t from = std::ranges::find(node.axes, axis) - node.axes.begin();
      grows |= extent.constant() != 1 && (from == std::ssize(node.axes) ||
                                          !extent.equals(known_extent(b_, node.inputs[0], from)));
    }
    return grows && elements > few_elements;
  }

  [[nodiscard]] Size size_of(Value value) const {
    const Node& node = graph_.nodes[value];
    const std::span<const Value> inputs = data_inputs(node);
    if (node.rank == 0) return Size::Filled;
    if (inputs.empty() || node.reduction >= 0) return Size::Like;
    const Size size = sizes_[std::ranges::max(inputs, {}, [&](Value own) { return sizes_[own]; })];
    const bool repeats = node.kind == NodeKind::Broadcast || node.kind == NodeKind::Windows ||
                         node.kind == NodeKind::BroadcastLikeNumpy;
    return size == Size::Like && repeats && expands(value) ? Size::Expanded : size;
  }

  /// A loop might not end, and work on all pairs would take memory out of proportion.
  [[nodiscard]] bool must_stay(Value value) const {
    const Node& node = graph_.nodes[value];
    return ends_a_block(node) || node.kind == NodeKind::Verify || node.kind == NodeKind::Iterate ||
           (node.kind == NodeKind::Map && sizes_[value] == Size::Expanded);
  }

  void hoist() {
    Values open;  // loops; no_value for a branch, which nothing leaves since it may be rare
    for (Value value = 0; value < std::ssize(graph_.nodes); ++value) {
      const Node& node = graph_.nodes[value];
      if (ends_.contains(value)) open.push_back(value);
      if (node.kind == NodeKind::Side && node.axis == 0) open.push_back(no_value);
      if (node.kind == NodeKind::Side ? node.axis == 3
                                      : node.kind == NodeKind::Repeat && node.axis == 0)
        open.pop_back();
      sizes_.push_back(size_of(value));
      places_.push_back(place_before(value) + 1);
      loops_.push_back(node.loop);
      if (must_stay(value)) continue;
      int earliest = node.guard != no_value ? places_[node.guard] : 0;
      for (const Value input : node.inputs) earliest = std::max(earliest, places_[input]);
      for (const Value loop : open | std::views::reverse) {
        if (loop == no_value || earliest > place_before(loop)) break;
        places_[value] = place_before(loop);
        loops_[value] = graph_.nodes[ends_.at(loop)].loop;
      }
    }
  }

  void sink() {
    std::vector<int> first_use(graph_.nodes.size(), INT32_MAX);
    int end_of_block = INT32_MAX;
    for (auto value = static_cast<Value>(graph_.nodes.size()); value-- > 0;) {
      const Node& node = graph_.nodes[value];
      const bool updates = node.kind == NodeKind::Update || node.kind == NodeKind::Refine ||
                           (node.kind == NodeKind::Scatter && graph_.states_of(node).size() == 1);
      if (ends_a_block(node)) end_of_block = places_[value];
      if (updates && ends_.contains(node.loop) && places_[value] > place_before(value) &&
          first_use[value] != INT32_MAX)
        places_[value] = std::min(first_use[value], end_of_block);
      for (const Value input : node.inputs)
        first_use[input] = std::min(first_use[input], places_[value]);
      if (node.guard != no_value) first_use[node.guard] = place_before(node.guard) + 1;
    }
  }

  const Graph& graph_;
  Builder b_;  // only to ask for extents
  std::map<Value, Value> ends_;
  // For each node.
  std::vector<Size> sizes_;
  std::vector<int> places_;  // in the new order; equal ones keep the old
  Values loops_;
};

}  // namespace

Graph with_code_moved(Graph graph) { return CodeMotion(graph).run(); }

}  // namespace stride0
