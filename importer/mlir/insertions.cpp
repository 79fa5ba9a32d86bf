// The tensor dialect's ops that put values into a tensor: generate, pad, insert and insert_slice.
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "graph/builder/indexing.h"
#include "graph/builder/movement.h"
#include "importer/mlir/translator.h"

namespace stride0 {
namespace {

void refuse_in_elementwise_body(const Site& s) {
  if (s.translator.is_elementwise()) s.b.fail("it is not supported inside an elementwise body");
}

/// What the op's region yields for each position.
Value generate(const Site& s, const Values& extents) {
  Values position;
  for (int64_t axis = 0; axis < std::ssize(extents); ++axis)
    position.push_back(iota_along(s.b, extents, axis, Element::I64));
  return s.translator.inline_elementwise(s.op->getRegion(0), position, extents)[0];
}

/// Pads with the elements of `background`, which has the padded shape.
Value overlay(Builder& b, Value value, const std::vector<Padding>& paddings, Value background) {
  const Value everywhere = fill(b, b.integer(1, Element::I1), b.extents(value));
  const Value covered = pad(b, everywhere, b.integer(0, Element::I1), paddings);
  const Value spread = pad(b, value, b.scalar(b.element(value), {}), paddings);
  return b.map(Op::Select, {covered, spread, background});
}

/// Unlike HLO's update, which clamps, these ops have no meaning outside their destination.
void require_inside(Builder& b, Value destination, int64_t axis, Value start, Value length) {
  const Value extent = b.extent(destination, axis);
  const Value starts_inside = b.map(Op::LessEqual, {b.integer(0), start});
  const Value ends_inside = b.map(Op::LessEqual, {start, b.map(Op::Subtract, {extent, length})});
  b.require(
      b.map(Op::And, {starts_inside, ends_inside}),
      str("a stretch of {0} from {1} on does not fit dimension ", axis, ", whose extent is {2}"),
      {length, start, extent});
}

Value replace_window(Builder& b, Value destination, Value window, const Values& starts) {
  // Shapes are built in such vectors, and no extent may depend on an update.
  if (b.rank(destination) != 1 || !is(b.element(destination), Integer))
    return dynamic_update_slice(b, destination, window, starts);
  const Value end = b.map(Op::Add, {starts[0], b.extent(window, 0)});
  return b.concatenate({slice_axis(b, destination, 0, b.integer(0), starts[0]), window,
                        slice_axis(b, destination, 0, end, b.extent(destination, 0))},
                       0);
}

}  // namespace

Value translate_tensor_generate(const Site& s) {
  refuse_in_elementwise_body(s);
  return generate(s, s.result_extents_from(0));
}

Value translate_tensor_pad(const Site& s) {
  refuse_in_elementwise_body(s);
  Builder& b = s.b;
  auto op = mlir::cast<mlir::tensor::PadOp>(s.op);
  const auto lows = op.getMixedLowPad();
  const auto highs = op.getMixedHighPad();
  const Values low = s.scalars(lows);
  const Values high = s.scalars(highs);
  std::vector<Padding> paddings;
  Values extents = b.extents(s.operands[0]);
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const std::optional<int64_t> before = mlir::getConstantIntValue(lows[axis]);
    const std::optional<int64_t> after = mlir::getConstantIntValue(highs[axis]);
    paddings.push_back(before && after ? constant_padding(b, *before, *after, 0)
                                       : Padding{low[axis], high[axis], no_value, true});
    extents[axis] = b.map(Op::Add, {extents[axis], b.map(Op::Add, {low[axis], high[axis]})});
  }
  const auto is_read = [](mlir::Value index) { return !index.use_empty(); };
  if (llvm::any_of(op.getRegion().getArguments(), is_read))
    return overlay(b, s.operands[0], paddings, generate(s, extents));
  const Values unread(extents.size(), b.integer(0));
  return pad(b, s.operands[0], s.translator.inline_region(op.getRegion(), unread)[0], paddings);
}

Value translate_tensor_insert(const Site& s) {
  refuse_in_elementwise_body(s);
  const Values starts(s.operands.begin() + 2, s.operands.end());
  const Values ones(starts.size(), s.b.integer(1));
  for (int64_t axis = 0; axis < std::ssize(starts); ++axis)
    require_inside(s.b, s.operands[1], axis, starts[axis], ones[axis]);
  return replace_window(s.b, s.operands[1], reshape_to(s.b, s.operands[0], ones), starts);
}

Value translate_tensor_insert_slice(const Site& s) {
  refuse_in_elementwise_body(s);
  Builder& b = s.b;
  auto op = mlir::cast<mlir::tensor::InsertSliceOp>(s.op);
  const Value destination = s.operands[1];
  const Values starts = s.scalars(op.getMixedOffsets());
  const Values sizes = s.scalars(op.getMixedSizes());
  const Values steps = s.scalars(op.getMixedStrides());
  const Value zero = b.integer(0);
  Values kept;
  Values limits;
  std::vector<Padding> gaps(starts.size());
  for (int64_t axis = 0; axis < std::ssize(starts); ++axis) {
    if (!op.getDroppedDims()[axis]) kept.push_back(sizes[axis]);
    b.require(b.map(Op::Less, {zero, steps[axis]}), "the stride {0} is not positive",
              {steps[axis]});
    const Value length = strided_length(b, sizes[axis], steps[axis]);
    require_inside(b, destination, axis, starts[axis], length);
    limits.push_back(b.map(Op::Add, {starts[axis], length}));
    if (op.getStaticStrides()[axis] != 1)
      gaps[axis] = {zero, zero, b.map(Op::Subtract, {steps[axis], b.integer(1)})};
  }
  const Values shapes = {b.shape_of(s.operands[0]), b.vector(kept)};
  b.require(b.on_shapes(NodeKind::SameShapes, shapes), unequal_shapes, shapes);
  Value window = reshape_to(b, s.operands[0], sizes);
  if (llvm::any_of(gaps, [](const Padding& gap) { return gap.interior != no_value; }))
    window = overlay(b, window, gaps,
                     slice_by(b, destination, starts, limits, Values(starts.size(), b.integer(1))));
  return replace_window(b, destination, window, starts);
}

Value strided_length(Builder& b, Value count, Value step) {
  const Value last = b.map(Op::Multiply, {b.map(Op::Subtract, {count, b.integer(1)}), step});
  return b.map(Op::Maximum, {b.map(Op::Add, {last, b.integer(1)}), b.integer(0)});
}

}  // namespace stride0
