#include "runtime/gpu/product_axes.h"

#include "runtime/abi/reduction_order.h"
#include "runtime/gpu/launcher.h"
#include "runtime/integers.h"

namespace stride0::runtime {
namespace {

constexpr int64_t usual_tile_side = 64;

}  // namespace

ProductNest as_a_product_on_a_gpu(Planner& planner, const stride0_kernel& kernel,
                                  std::span<const Operand> operands, std::span<const Axis> reduced,
                                  std::span<const Axis> kept) {
  if (kernel.order != ReductionOrder::Chains || kernel.tile_order == ReductionOrder::None ||
      kept.empty() || reduced.size() > most_reduced_axes)
    return {};
  // The two sides, and then the batch.
  std::span<Axis> groups[3];
  for (std::span<Axis>& group : groups) group = planner.make<Axis>(std::ssize(kept)).first(0);
  const size_t output = operands.size() - 1;
  int densest = 0;  // the group in which the results are
  int64_t least_stride = INT64_MAX;
  for (const Axis& axis : kept) {
    int group = axis.strides[1] == 0 ? 0 : (axis.strides[0] == 0 ? 1 : 2);
    if (groups[group].size() == most_side_axes) group = 2;
    groups[group] = {groups[group].data(), groups[group].size() + 1};
    groups[group].back() = axis;
    if (axis.is_segment || std::abs(axis.strides[output]) >= least_stride) continue;
    least_stride = std::abs(axis.strides[output]);
    densest = group;
  }
  const int longer = positions(groups[1]) >= positions(groups[0]) ? 1 : 0;
  const bool is_thin = positions(groups[1 - longer]) <= longest_thin_side;
  // Threads that each take a result are then better off along the batch.
  if (positions(groups[longer]) < warp_threads / 2 || (is_thin && densest == 2)) return {};
  const int columns = is_thin || densest == 2 ? longer : densest;
  return {{1U << columns}, groups[columns], groups[1 - columns], groups[2]};
}

bool gains_from_splitting(const ProductNest& nest, int64_t terms) {
  const int64_t rows = positions(nest.rows);
  const int64_t tiles =
      rows <= longest_thin_side
          ? divide_up(positions(nest.columns), warp_threads) * rows
          : divide_up(positions(nest.columns), usual_tile_side) * divide_up(rows, usual_tile_side);
  return terms >= 4 * longest_chain && 2 * tiles * positions(nest.others) < plenty_of_blocks;
}

Access access_in_tiles(const Step& step, int operand) {
  const Operand& own = step.operands[operand];
  const ProductAxes& product = step.product;
  const int columns = step.reduction.axes;
  const int rows = columns + product.column_axes;
  const auto is_dense = [&](int axis) {
    return step.extents[axis] > 1 && own.strides[axis] == own.bytes;
  };
  if (operand >= step.kernel->inputs)
    return {Along::Columns, is_dense(columns) ? Across::Packed : Across::Apart};
  if (operand >= 2) return {is_dense(columns) ? Along::Dense : Along::Strided, Across::Apart};
  int64_t positions = 1;
  for (const int64_t extent : List(step.extents + rows, product.row_axes)) positions *= extent;
  Along along = positions <= longest_thin_side ? Along::Expands : Along::Rows;
  if (product.has_columns(operand)) along = Along::Columns;
  const bool is_along_its_side =
      along != Along::Expands && !is_dense(0) &&
      std::abs(own.strides[product.has_columns(operand) ? columns : rows]) <
          std::abs(own.strides[0]);
  return {along, is_along_its_side ? Across::Apart : Across::Packed};
}

}  // namespace stride0::runtime
