#include "runtime/plan/pattern.h"

#include <algorithm>

#include "runtime/cpu/copy.h"
#include "runtime/gpu/product_axes.h"
#include "runtime/shapes/nest.h"
#include "runtime/shapes/product_nest.h"
#include "runtime/shapes/reduction_nest.h"

namespace stride0::runtime {
namespace {

constexpr int64_t longest_fixed_stride = 4;

bool jumps(const Operand& operand) {
  return std::abs(operand.strides[0]) > longest_fixed_stride * operand.bytes;
}

/// Puts second the axis along which a transposed input is dense, so that tiles can cover both.
void pair_transposed_axis(Step& step) {
  for (const Operand& input : step.inputs())
    for (int axis = 1; axis < step.rank && jumps(input); ++axis)
      if (input.strides[axis] == input.bytes) {
        move_axis(step, axis, 1);
        return;
      }
}

bool outputs_interleave(const Step& step) {
  const std::span<const Operand> outputs = step.outputs();
  const Operand& first = outputs[0];
  if (outputs.size() < 2 || first.strides[0] != std::ssize(outputs) * first.bytes) return false;
  for (int64_t i = 1; i < std::ssize(outputs); ++i)
    if (outputs[i].memory != first.memory || outputs[i].bytes != first.bytes ||
        outputs[i].offset != first.offset + i * first.bytes ||
        !std::equal(first.strides, first.strides + step.rank, outputs[i].strides))
      return false;
  return true;
}

Along along_a_row(const Operand& operand) {
  for (const auto [along, stride] : fixed_strides)
    if (operand.strides[0] == int64_t{stride} * operand.bytes) return along;
  return Along::Strided;
}

Across from_row_to_row(const Step& step, const Operand& operand) {
  const bool expands = operand.strides[0] == 0;
  if (step.rank == 1) return expands ? Across::Repeats : Across::Packed;
  if (operand.strides[1] == 0) return Across::Repeats;
  const int64_t row_bytes = expands ? operand.bytes : operand.strides[0] * step.extents[0];
  return operand.strides[1] == row_bytes ? Across::Packed : Across::Apart;
}

Access access_of(const Step& step, const Operand& operand) {
  if (jumps(operand) && operand.strides[1] == operand.bytes)
    return {Along::Transposed,
            step.rank > 2 && operand.strides[2] == 0 ? Across::Repeats : Across::Apart};
  return {along_a_row(operand), from_row_to_row(step, operand)};
}

/// The rows of a reduction are what its vectors run along: the reduced axes, or else the first kept
/// one.
Access access_in_reduction(const Step& step, const Operand& operand) {
  const int kept = step.reduction.axes;
  const bool by_rows = step.kernel->order == ReductionOrder::Lanes;
  const int first = by_rows ? 0 : kept;
  const Box row{by_rows ? kept : 1, step.extents + first, operand.strides + first, operand.bytes};
  const bool expands = std::count(row.strides, row.strides + row.rank, 0) == row.rank;
  const int64_t next = operand.strides[by_rows ? kept : 0];
  const int64_t length = by_rows ? reduction_length(step) : step.extents[kept];
  const bool packed = next == operand.bytes * (expands ? 1 : length) ||
                      (step.extents[by_rows ? kept : 0] == 1 && next == operand.bytes);
  return {expands ? Along::Expands : (row.is_compact() ? Along::Dense : Along::Strided),
          next == 0 ? Across::Repeats : (packed ? Across::Packed : Across::Apart)};
}

}  // namespace

void find_pattern(Step& step, bool on_a_gpu) {
  Pattern& pattern = step.pattern;
  step.bytes_touched = touched_bytes(step);
  pattern.size_class = static_cast<SizeClass>(
      std::ranges::upper_bound(size_class_limits, step.bytes_touched) - size_class_limits);
  if (step.multiplies()) {
    const ProductSides sides = step.is_product() ? ProductSides(step.product) : ProductSides{2};
    for (int i = 0; i < step.operand_count(); ++i)
      pattern.access[i] =
          on_a_gpu ? access_in_tiles(step, i) : access_in_product(*step.kernel, sides, i);
    if (on_a_gpu) pattern.axes = step.reduction.axes;
    // The same code serves all extents.
    pattern.inner = longest_short_row + 1;
    return;
  }
  const bool reduces = step.reduction.axes > 0;
  if (!reduces && step.kind != StageKind::Scatter) pair_transposed_axis(step);
  for (int i = 0; i < step.operand_count(); ++i)
    pattern.access[i] = (reduces ? access_in_reduction : access_of)(step, step.operands[i]);
  if (!reduces && outputs_interleave(step))
    for (int i = step.kernel->inputs; i < step.operand_count(); ++i)
      pattern.access[i].along = Along::Interleaved;
  pattern.inner = step.kernel->order == ReductionOrder::Lanes ? reduction_length(step)
                                                              : step.extents[step.reduction.axes];
  pattern.axes = reduces ? step.reduction.axes : step.rank;
}

}  // namespace stride0::runtime
