#include "program/fusion/unit_axes.h"

namespace stride0 {

UnitAxes::UnitAxes(const Graph& graph, Shapes& shapes, Assembler& code, Expressions& expressions,
                   Storage& values)
    : graph_(graph),
      shapes_(shapes),
      code_(code),
      expressions_(expressions),
      values_(values),
      has_look_ups_(std::ranges::count(graph.nodes, NodeKind::Lookup, &Node::kind) > 0) {}

std::optional<std::vector<int64_t>> UnitAxes::axes_kept_by(Value value) {
  const Value input = graph_.nodes[value].inputs[0];
  if (graph_.nodes[value].rank == unranked || graph_.nodes[input].rank == unranked)
    return std::nullopt;
  const Registers to = shapes_.extents(value);
  const auto is_one = [&](Register extent) { return code_.value_of(extent) == 1; };
  std::vector<int64_t> axes;
  auto next = to.begin();
  for (const Register extent : shapes_.extents(input)) {
    axes.push_back(-1);
    if (is_one(extent)) continue;
    next = std::find_if_not(next, to.end(), is_one);
    if (next == to.end() || *next != extent) return std::nullopt;
    axes.back() = next++ - to.begin();
  }
  return axes;
}

std::optional<Expression> UnitAxes::reshaped(Value value) {
  const auto axes = has_look_ups_ ? axes_kept_by(value) : std::nullopt;
  if (!axes) return std::nullopt;
  const Value input = graph_.nodes[value].inputs[0];
  const Register shape = shapes_.shape(value);
  const ViewOp op = {Opcode::Broadcast, {shape, code_.constant(*axes)}};
  // The views of a branch do not exist outside it.
  if (shapes_.guard(value) != always || values_.measure(input).counts)
    return values_.viewed(input, {op});
  return expressions_.map_loads(values_.viewed(input, {}), [&](Element type, Register view) {
    const Register origin = origins_.try_emplace(view, view).first->second;
    shaped_.try_emplace({origin, shapes_.shape(input)}, view);
    const auto [place, is_new] = shaped_.try_emplace({origin, shape});
    if (is_new) {
      place->second = op.apply(code_, view);
      origins_.try_emplace(place->second, origin);
    }
    return expressions_.load(type, place->second);
  });
}

}  // namespace stride0
