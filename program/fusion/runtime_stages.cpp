#include "program/fusion/runtime_stages.h"

#include "graph/ir/elimination.h"

namespace stride0 {
namespace {

runtime::SolveKind kind_for_the_runtime(Solve kind) {
  using runtime::SolveKind;
  if (kind == Solve::Cholesky) return SolveKind::Cholesky;
  if (kind == Solve::Lu) return SolveKind::Lu;
  return kind == Solve::Forward ? SolveKind::Forward : SolveKind::UnitForward;
}

/// Its operands are the triangles, the pivots and the matrices.
RegionOp solve_of(Solve kind, Element type) {
  const Element part = part_of(type);
  return {.kind = RegionOp::Solve,
          .map = {{part}, {{Scalar::Constant, Element::I32}, {Scalar::Load, part}}, {0, 1}},
          .solve = kind,
          .solves_complex = is(type, ComplexKind)};
}

/// On a CPU, the kernel that updates its blocks is that of any matrix product.
RegionOp product_of(Element type) {
  return {RegionOp::Reduce,
          RegionOp::InChains,
          {{type, type},
           {{Scalar::Load, type, 0}, {Scalar::Load, type, 1}, {Scalar::Constant, type}},
           {0, 1, 2}},
          ScalarFunction::adding_a_product(type)};
}

}  // namespace

Expression RuntimeStages::solve(Value value) {
  const Node& node = graph_.nodes[value];
  Registers& places = places_[value - node.axis];
  if (places.empty()) places = add_solve(value - node.axis);
  return values_.load_stored(node.element, places[node.axis]);
}

Register RuntimeStages::loaded_view(Value value) {
  if (!values_.is_whole(value) || !expressions_.loaded_view(values_.pieces(value)[0].expression))
    values_.store(value);
  return expressions_.loaded_view(values_.pieces(value)[0].expression).value();
}

Expression RuntimeStages::argsort(Value value) {
  const Node& node = graph_.nodes[value];
  const Register keys = loaded_view(node.inputs[0]);
  const Register positions = code_.emit(Opcode::ScratchView, {shapes_.shape(value)}, 4);
  stages_.add(Draft{.kind = runtime::StageKind::Sort,
                    .domain = shapes_.shape(value),
                    .op = {.kind = code_.program().knobs.for_gpu ? RegionOp::Sort : RegionOp::Map},
                    .roots = {expressions_.load(Element::U32, keys)},
                    .targets = {positions}});
  return values_.load_stored(node.element, positions);
}

Registers RuntimeStages::add_solve(Value first) {
  const Node& node = graph_.nodes[first];
  const auto kind = static_cast<Solve>(node.axes[0]);
  const auto unused = [&] { return code_.emit(Opcode::ScratchView, {code_.constant({})}, 4); };
  const Register matrices = values_.start_from(first, node.inputs[0], {}, false);
  const Register pivots =
      kind == Solve::Lu ? code_.emit(Opcode::ScratchView, {shapes_.shape(first + 1)}, 4) : unused();
  const Register triangles = node.inputs.size() > 1 ? loaded_view(node.inputs[1]) : unused();
  // Only the view of this load counts.
  stages_.add(Draft{.kind = runtime::StageKind::Solve,
                    .domain = shapes_.shape(first),
                    .op = code_.program().knobs.for_gpu ? solve_of(kind, node.element)
                                                        : product_of(part_of(node.element)),
                    .roots = {expressions_.load(Element::I1, triangles)},
                    .targets = {pivots, matrices},
                    .number = static_cast<int>(kind_for_the_runtime(kind)) +
                              (is(node.element, ComplexKind) ? runtime::solves_complex : 0)});
  return {matrices, pivots};
}

}  // namespace stride0
