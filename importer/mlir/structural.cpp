// The func, scf, cf, shape and tensor dialects.
#include <llvm/ADT/StringMap.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/Matchers.h>

#include "graph/builder/indexing.h"
#include "graph/builder/movement.h"
#include "importer/mlir/translator.h"

namespace stride0 {
namespace {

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

Value first_operand(const Site& s) {
  if (s.operands.empty()) s.b.fail("expected at least one operand");
  return s.operands[0];
}

Value broadcast_shapes(const Site& s) {
  Value shape = first_operand(s);
  all_pairs(s, NodeKind::Broadcastable, not_broadcastable);
  for (const Value next : llvm::drop_begin(s.operands))
    shape = s.b.on_shapes(NodeKind::BroadcastShapes, {shape, next});
  return shape;
}

/// A witness is always true, since its check is made where it is defined.
Value witness(const Site& s) {
  if (s.name == "cstr_require") s.b.require(s.operands[0], s.text("msg"));
  if (s.name == "const_witness")
    s.b.require(s.translator.constant(s.find("passing")), "the witness is false");
  return s.b.integer(1, Element::I1);
}

Value extract_slice(const Site& s) {
  Builder& b = s.b;
  auto op = mlir::cast<mlir::tensor::ExtractSliceOp>(s.op);
  const Values starts = s.scalars(op.getMixedOffsets());
  const Values sizes = s.scalars(op.getMixedSizes());
  const Values steps = s.scalars(op.getMixedStrides());
  Values limits;
  Values kept;
  for (size_t axis = 0; axis < starts.size(); ++axis) {
    limits.push_back(b.map(Op::Add, {starts[axis], strided_length(b, sizes[axis], steps[axis])}));
    if (!op.getDroppedDims()[axis]) kept.push_back(sizes[axis]);
  }
  return reshape_to(b, slice_by(b, s.operands[0], starts, limits, steps), kept);
}

Value tensor_extract(const Site& s) {
  const Values position(s.operands.begin() + 1, s.operands.end());
  const auto is_from_data = [&](Value index) {
    return s.b.rank(index) != 0 || s.b.origin(index) == Origin::Kernels;
  };
  if (llvm::any_of(position, is_from_data)) return look_up_elements(s.b, s.operands[0], position);
  return extract(s.b, s.operands[0], position);
}

Value from_elements(const Site& s) {
  Values entries;
  for (const Value scalar : s.operands)
    entries.push_back(s.b.reshape(scalar, s.b.integers({1}), 1));
  if (entries.empty())
    return fill(s.b, s.b.scalar(s.result_type().element, {}), s.result_extents());
  return reshape_to(s.b, s.b.concatenate(entries, 0), s.result_extents());
}

Value collapse_shape(const Site& s) {
  Values extents;
  for (const mlir::ReassociationIndices& group :
       mlir::cast<mlir::tensor::CollapseShapeOp>(s.op).getReassociationIndices()) {
    extents.push_back(s.b.integer(1));
    for (const int64_t axis : group)
      extents.back() = s.b.map(Op::Multiply, {extents.back(), s.b.extent(s.operands[0], axis)});
  }
  return reshape_to(s.b, s.operands[0], extents);
}

Values assertion(const Site& s) {
  s.b.require(s.operands[0], s.text("msg"));
  return {};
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

const llvm::StringMap<Rule>& rules() {
  using S = const Site&;
  using enum NodeKind;
  static const llvm::StringMap<Rule> table = {
      // Between signless and signed or unsigned integers, as HLO's lowering to linalg writes it.
      {"builtin.unrealized_conversion_cast",
       one([](S s) { return s.b.reinterpret(s.only(), s.result_type().element); })},
      {"cf.assert", assertion},
      {"func.call",
       [](S s) { return s.translator.inline_call(s.op, s.find("callee"), s.operands); }},
      {"scf.if", conditional},
      {"shape.add", one([](S s) { return s.b.map(Op::Add, s.operands); })},
      {"shape.any", one(first_operand)},
      {"shape.assuming", [](S s) { return s.translator.inline_region(s.op->getRegion(0)); }},
      {"shape.assuming_all", one(witness)},
      {"shape.broadcast", one(broadcast_shapes)},
      {"shape.concat", one([](S s) { return s.b.concatenate(s.operands, 0); })},
      {"shape.const_shape", one([](S s) { return s.b.integers(s.integers("shape")); })},
      {"shape.const_size", one([](S s) { return s.b.integer(s.integer("value")); })},
      {"shape.const_witness", one(witness)},
      {"shape.cstr_broadcastable",
       one([](S s) { return all_pairs(s, Broadcastable, not_broadcastable); })},
      {"shape.cstr_eq", one([](S s) { return all_pairs(s, SameShapes, unequal_shapes); })},
      {"shape.cstr_require", one(witness)},
      {"shape.dim", one(extent_at)},
      {"shape.from_extent_tensor", one(first_operand)},
      {"shape.from_extents", one([](S s) { return s.b.vector(s.operands); })},
      {"shape.get_extent", one([](S s) { return extract(s.b, s.operands[0], {s.operands[1]}); })},
      {"shape.index_to_size", one(first_operand)},
      {"shape.is_broadcastable", one([](S s) { return all_pairs(s, Broadcastable); })},
      {"shape.mul", one([](S s) { return s.b.map(Op::Multiply, s.operands); })},
      {"shape.num_elements", one([](S s) { return s.b.on_shapes(Count, s.operands); })},
      {"shape.rank", one([](S s) { return s.b.extent(s.only(), 0); })},
      {"shape.shape_eq", one([](S s) { return all_pairs(s, SameShapes); })},
      {"shape.shape_of", one([](S s) { return s.b.shape_of(s.only()); })},
      {"shape.size_to_index", one(first_operand)},
      {"shape.to_extent_tensor", one(first_operand)},
      {"tensor.cast", one(first_operand)},
      {"tensor.collapse_shape", one(collapse_shape)},
      {"tensor.concat", one([](S s) { return s.b.concatenate(s.operands, s.integer("dim")); })},
      {"tensor.dim", one(extent_at)},
      {"tensor.empty", one([](S s) {
         return fill(s.b, s.b.scalar(s.result_type().element, {}), s.result_extents_from(0));
       })},
      {"tensor.expand_shape", one([](S s) {
         auto op = mlir::cast<mlir::tensor::ExpandShapeOp>(s.op);
         return reshape_to(s.b, s.operands[0], s.scalars(op.getMixedOutputShape()));
       })},
      {"tensor.extract", one(tensor_extract)},
      {"tensor.extract_slice", one(extract_slice)},
      {"tensor.from_elements", one(from_elements)},
      {"tensor.generate", one(translate_tensor_generate)},
      {"tensor.insert", one(translate_tensor_insert)},
      {"tensor.insert_slice", one(translate_tensor_insert_slice)},
      {"tensor.pad", one(translate_tensor_pad)},
      {"tensor.rank", one([](S s) { return s.b.extent(s.b.shape_of(s.only()), 0); })},
      {"tensor.reshape", one([](S s) {
         return s.b.reshape(s.operands[0], s.operands[1],
                            s.result_type().extents ? s.result_rank() : unranked);
       })},
      {"tensor.splat", one([](S s) { return fill(s.b, s.operands[0], s.result_extents_from(1)); })},
  };
  return table;
}

}  // namespace

Rule structural_rule(llvm::StringRef name) { return rules().lookup(name); }

}  // namespace stride0
