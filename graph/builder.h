// Appends nodes to a graph, checking their types. Extents are checked later, by the shape program.
#pragma once

#include "graph/graph.h"
#include "support/error.h"

namespace stride0 {

class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}

  /// Later nodes and errors belong to this place.
  void locate(Location location);
  [[nodiscard]] Location location() const { return graph_.locations.back(); }
  template <typename... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    refuse(location().say(str(parts...)));
  }

  /// Advice that does not stop the compilation.
  void note(std::string_view text);

  /// Valid until the next node is added.
  [[nodiscard]] const Node& node(Value value) const { return graph_.nodes[value]; }
  [[nodiscard]] Value next_value() const { return static_cast<Value>(graph_.nodes.size()); }
  [[nodiscard]] const Location& location_of(Value value) const {
    return graph_.locations[node(value).location];
  }
  [[nodiscard]] Element element(Value value) const { return graph_.nodes[value].element; }
  [[nodiscard]] int rank_or_unranked(Value value) const { return graph_.nodes[value].rank; }
  /// Refuses an unranked value.
  [[nodiscard]] int rank(Value value) const;
  /// Refuses axes that repeat or are not below `rank`.
  void check_axes(const Axes& axes, int rank, std::string_view what) const;

  Value argument(int index, const TensorType& type);
  Value constant(Tensor literal);
  Value scalar(Element type, Bits bits);
  Value integer(int64_t value, Element type = Element::I64);
  /// In the type of `like`.
  Value number(long double value, Value like);
  Value integers(const std::vector<int64_t>& values);

  Value map(Op op, Values operands);
  Value convert(Value value, Element type);
  /// Between real types of one width.
  Value reinterpret(Value value, Element type);

  /// As i64. An unsigned value above that range saturates, so that it clamps to the end.
  Value as_index(Value value);

  Value iota(Value count);
  Value broadcast(Value value, Value shape, int result_rank, Axes axes,
                  std::vector<AxisRule> rules);
  Value broadcast_like_numpy(Value value, Value shape, int result_rank);
  Value reshape(Value value, Value shape, int result_rank);
  Value slice(Value value, Value starts, Value limits, Value steps);
  Value reverse(Value value, Axes axes);
  Value concatenate(Values operands, int64_t axis);
  Value gather(Value value, Value indices, Axes axes, Value slice_shape);
  /// The caller must clamp `starts` and require that the update fits.
  Value update(Value value, Value update, Value starts);
  /// Each list has a scalar for each axis.
  Value windows(Value value, const Values& sizes, const Values& steps, const Values& dilations);
  /// A Reduce or a Scan for each accumulator.
  Values fold(NodeKind kind, Reduction reduction, Values elements, const Values& initials,
              const Axes& axes);
  /// Checks the value against a declared type.
  Value refine(Value value, const TensorType& type);

  /// Records the op whose expansion gave `result`, and returns `result`.
  Value define(Value result, Definition definition);

  Value shape_of(Value value);
  /// For a narrower type, the caller must first require that the extent fits.
  Value extent(Value value, int64_t axis, Element type = Element::I64);
  Values extents(Value value);
  /// Rank-0 integers as a shape.
  Value vector(const Values& scalars);
  /// One entry of a vector, with rank 0.
  Value entry(Value vector, int64_t index);
  /// Count, SameShapes, Broadcastable or BroadcastShapes.
  Value on_shapes(NodeKind kind, Values shapes);
  void require(Value condition, std::string message, Values values = {});

  /// Builds both branches; each one's checks apply only when it is taken.
  template <typename Then, typename Else>
  Values branch(Value condition, Then build_then, Else build_else) {
    const Value outer = guard_;
    const Value opposite = map(Op::Not, {condition});
    guard_ = outer == no_value ? condition : map(Op::And, {outer, condition});
    const Values first = build_then();
    guard_ = outer;
    guard_ = outer == no_value ? opposite : map(Op::And, {outer, opposite});
    const Values second = build_else();
    guard_ = outer;
    return choose(condition, first, second);
  }

 private:
  Value add(Node node);
  Value as_shape(Value value);
  Values choose(Value condition, const Values& first, const Values& second);

  Graph& graph_;
  Value guard_ = no_value;
};

}  // namespace stride0
