// The func, scf, cf, shape and tensor dialects.
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/Matchers.h>

#include "graph/indexing.h"
#include "graph/movement.h"
#include "importer/mlir/translator.h"

namespace stride0 {
namespace {

Values scalars(const Site& s, llvm::ArrayRef<mlir::OpFoldResult> mixed) {
  Values values;
  for (const mlir::OpFoldResult entry : mixed) {
    const auto value = mlir::dyn_cast<mlir::Value>(entry);
    values.push_back(value ? s.translator.lookup(value)
                           : s.translator.constant(mlir::cast<mlir::Attribute>(entry)));
  }
  return values;
}

/// The element at a position given by scalars.
Value extract(Builder& b, Value tensor, const Values& position) {
  Values limits;
  for (const Value index : position) limits.push_back(b.map(Op::Add, {index, b.integer(1)}));
  return reshape_to(b, slice_by(b, tensor, position, limits, Values(position.size(), b.integer(1))),
                    {});
}

Value extent_at(const Site& s) {
  llvm::APInt axis;
  if (s.b.rank_or_unranked(s.operands[0]) != unranked &&
      mlir::matchPattern(s.op->getOperand(1), mlir::m_ConstantInt(&axis)))
    return s.b.extent(s.operands[0], axis.getSExtValue());
  return extract(s.b, s.b.shape_of(s.operands[0]), {s.operands[1]});
}

/// Shapes broadcast together exactly when every two of them do.
Value all_pairs(const Site& s, NodeKind relation, const char* refusal = nullptr) {
  Value all = s.b.integer(1, Element::I1);
  for (size_t i = 0; i < s.operands.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      const Values pair = {s.operands[j], s.operands[i]};
      const Value holds = s.b.on_shapes(relation, pair);
      if (refusal != nullptr) s.b.require(holds, refusal, pair);
      if (refusal == nullptr) all = s.b.map(Op::And, {all, holds});
    }
  }
  return all;
}

std::optional<Value> shape_op(const Site& s) {
  Builder& b = s.b;
  const Values& in = s.operands;
  if (s.name == "shape_of") return b.shape_of(in[0]);
  if (s.name == "const_shape") return b.integers(s.integers("shape"));
  if (s.name == "const_size") return b.integer(s.integer("value"));
  if (s.name == "rank") return b.extent(in[0], 0);
  if (s.name == "num_elements") return b.on_shapes(NodeKind::Count, in);
  if (s.name == "get_extent") return extract(b, in[0], {in[1]});
  if (s.name == "dim") return extent_at(s);
  if (s.name == "from_extents") return b.vector(in);
  if (s.name == "concat") return b.concatenate(in, 0);
  if (s.name == "add" || s.name == "mul")
    return b.map(s.name == "add" ? Op::Add : Op::Multiply, in);
  if (s.name == "is_broadcastable") return all_pairs(s, NodeKind::Broadcastable);
  if (s.name == "shape_eq") return all_pairs(s, NodeKind::SameShapes);
  if (s.name == "cstr_broadcastable")
    return all_pairs(s, NodeKind::Broadcastable, not_broadcastable);
  if (s.name == "cstr_eq") return all_pairs(s, NodeKind::SameShapes, unequal_shapes);
  if (s.name == "broadcast" && !in.empty()) {
    all_pairs(s, NodeKind::Broadcastable, not_broadcastable);
    Value shape = in[0];
    for (const Value next : llvm::drop_begin(in))
      shape = b.on_shapes(NodeKind::BroadcastShapes, {shape, next});
    return shape;
  }
  if (s.name == "cstr_require") b.require(in[0], s.text("msg"));
  if (s.name == "const_witness")
    b.require(s.translator.constant(s.find("passing")), "the witness is false");
  if (s.name == "cstr_require" || s.name == "const_witness" || s.name == "assuming_all")
    return b.integer(1, Element::I1);
  const llvm::StringRef casts[] = {"to_extent_tensor", "from_extent_tensor", "index_to_size",
                                   "size_to_index", "any"};
  if (llvm::is_contained(casts, s.name) && !in.empty()) return in[0];
  return std::nullopt;
}

Value extract_slice(const Site& s, mlir::tensor::ExtractSliceOp op) {
  Builder& b = s.b;
  const Values starts = scalars(s, op.getMixedOffsets());
  const Values sizes = scalars(s, op.getMixedSizes());
  const Values steps = scalars(s, op.getMixedStrides());
  Values limits;
  Values kept;
  for (size_t axis = 0; axis < starts.size(); ++axis) {
    const Value reach =
        b.map(Op::Multiply, {b.map(Op::Subtract, {sizes[axis], b.integer(1)}), steps[axis]});
    limits.push_back(b.map(
        Op::Add,
        {starts[axis], b.map(Op::Maximum, {b.map(Op::Add, {reach, b.integer(1)}), b.integer(0)})}));
    if (!op.getDroppedDims()[axis]) kept.push_back(sizes[axis]);
  }
  return reshape_to(b, slice_by(b, s.operands[0], starts, limits, steps), kept);
}

std::optional<Value> tensor_op(const Site& s) {
  using namespace mlir::tensor;
  Builder& b = s.b;
  const Values& in = s.operands;
  if (s.name == "cast") return in[0];
  if (s.name == "dim") return extent_at(s);
  if (s.name == "rank") return b.extent(b.shape_of(in[0]), 0);
  if (s.name == "reshape")
    return b.reshape(in[0], in[1], s.result_type().extents ? s.result_rank() : unranked);
  if (s.name == "concat") return b.concatenate(in, s.integer("dim"));
  if (s.name == "extract") {
    const Values position(in.begin() + 1, in.end());
    const auto is_from_data = [&](Value index) {
      return b.rank(index) != 0 || b.origin(index) == Origin::Kernels;
    };
    if (llvm::any_of(position, is_from_data)) return look_up_elements(b, in[0], position);
    return extract(b, in[0], position);
  }
  if (s.name == "from_elements" && !in.empty()) {
    Values entries;
    for (const Value scalar : in) entries.push_back(b.reshape(scalar, b.integers({1}), 1));
    return reshape_to(b, b.concatenate(entries, 0), s.result_extents());
  }
  if (s.name == "splat") {
    Values extents;
    size_t next = 1;
    for (const int64_t extent : s.result_type().extents.value_or(Shape{}))
      extents.push_back(extent == dynamic_extent ? in[next++] : b.integer(extent));
    return fill(b, in[0], extents);
  }
  if (auto op = mlir::dyn_cast<EmptyOp>(s.op))
    return fill(b, b.scalar(s.result_type().element, {}), scalars(s, op.getMixedSizes()));
  if (auto op = mlir::dyn_cast<ExpandShapeOp>(s.op))
    return reshape_to(b, in[0], scalars(s, op.getMixedOutputShape()));
  if (auto op = mlir::dyn_cast<ExtractSliceOp>(s.op)) return extract_slice(s, op);
  if (auto op = mlir::dyn_cast<CollapseShapeOp>(s.op)) {
    Values extents;
    for (const mlir::ReassociationIndices& group : op.getReassociationIndices()) {
      extents.push_back(b.integer(1));
      for (const int64_t axis : group)
        extents.back() = b.map(Op::Multiply, {extents.back(), b.extent(in[0], axis)});
    }
    return reshape_to(b, in[0], extents);
  }
  return std::nullopt;
}

Values conditional(const Site& s) {
  const auto body = [&](unsigned index) {
    return [&s, index] {
      return s.op->getRegion(index).empty() ? Values{}
                                            : s.translator.inline_region(s.op->getRegion(index));
    };
  };
  if (s.b.rank(s.operands[0]) == 0 && !s.translator.is_elementwise())
    return s.b.branch(s.operands[0], body(0), body(1));
  // Inside an elementwise body both sides are computed, so the checks of both apply.
  Values chosen = body(0)();
  const Values others = body(1)();
  for (size_t i = 0; i < chosen.size(); ++i)
    chosen[i] = s.b.map(Op::Select, {s.operands[0], chosen[i], others[i]});
  return chosen;
}

}  // namespace

std::optional<Values> translate_structural(const Site& site) {
  const llvm::StringRef name = site.op->getName().getStringRef();
  if (name == "func.call")
    return site.translator.inline_call(site.op, site.find("callee"), site.operands);
  if (name == "shape.assuming") return site.translator.inline_region(site.op->getRegion(0));
  if (name == "scf.if") return conditional(site);
  if (name == "cf.assert") {
    site.b.require(site.operands[0], site.text("msg"));
    return Values{};
  }
  std::optional<Value> value;
  if (name.starts_with("shape.")) value = shape_op(site);
  if (name.starts_with("tensor.")) value = tensor_op(site);
  // Between signless and signed or unsigned integers, as HLO's lowering to linalg writes it.
  if (name == "builtin.unrealized_conversion_cast")
    value = site.b.reinterpret(site.only(), site.result_type().element);
  if (value) return Values{*value};
  return std::nullopt;
}

}  // namespace stride0
