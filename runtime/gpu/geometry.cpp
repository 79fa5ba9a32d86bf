#include "runtime/gpu/geometry.h"

#include <algorithm>

#include "runtime/integers.h"
#include "runtime/shapes/reduction_nest.h"

namespace stride0::runtime {
namespace {

constexpr int64_t largest_launch = 1 << 30;

const GridRules& rules_of(GridForm form) {
  switch (form) {
    case GridForm::Tiles: return tile_rules;
    case GridForm::Rows: return row_rules;
    case GridForm::WarpRows: return warp_row_rules;
    case GridForm::LongRows: return long_row_rules;
    case GridForm::Columns: return column_rules;
    case GridForm::Sequence: return sequence_rules;
    case GridForm::RowScan:
    case GridForm::ColumnScan: return scan_rules;
    case GridForm::Product: return product_rules;
    case GridForm::Owners: return owner_rules;
    case GridForm::SortedScatter: return sorted_scatter_rules;
    case GridForm::Sort: return sort_rules;
    case GridForm::Solve: return solve_rules;
    case GridForm::Stencil: return stencil_rules;
    case GridForm::Pieces: return piece_rules;
    case GridForm::Routine: return routine_rules;
    default: return element_rules;
  }
}

/// The most positions of an axis at which a map's 32-bit offsets stay in range.
int64_t within_reach(const Step& step, int axis) {
  int64_t longest = 1;
  for (const Operand& operand : step.all())
    longest = std::max(longest, std::abs(operand.strides[axis]) / operand.bytes);
  return std::max<int64_t>(INT32_MAX / std::min(step.rank, max_kernel_rank) / longest, 1);
}

/// The axes from this one on take a launch for each position.
int end_of_a_launch(const Step& step) {
  const int first = step.reduction.axes;
  if (step.is_product())
    return first + step.product.column_axes + step.product.row_axes + most_batch_axes;
  return first + (first > 0 ? most_kept_axes : step.variant->needs.rank);
}

/// What a launch counts for each of its kept positions.
int64_t parts_of(const Step& step) {
  if (is_the_runtimes_own(step.kind))
    return std::min(step.elements / step.extents[0], largest_launch);
  return step.reduction.part == 0 ? 1 : divide_up(reduction_length(step), step.reduction.part);
}

}  // namespace

bool suits_grid(const stride0_variant& variant, const Step& step, const DLTensor* const* tensors) {
  const auto suits = rules_of(variant.grid.form).suits;
  return suits == nullptr || suits(variant, step, tensors);
}

bool cut_into_launches(Planner& planner, Step& step) {
  const stride0_variant& variant = *step.variant;
  const int first = step.reduction.axes;
  const int end = end_of_a_launch(step);
  const GridForm form = variant.grid.form;
  const bool keeps_vectors =
      form == GridForm::Elements || form == GridForm::Columns || form == GridForm::SortedScatter;
  const int64_t grain = keeps_vectors && variant.grid.wide != 0 ? variant.grid.vector : 1;
  Tiling& tiling = step.tiling;
  tiling.tiles = tiling.tasks = 1;
  int64_t positions = 1;
  for (int axis = 0; axis < std::max(step.rank, max_kernel_rank); ++axis) {
    const int64_t extent = step.extents[axis];
    int64_t most = std::max<int64_t>(largest_launch / parts_of(step) / positions, 1);
    if (first == 0) most = std::min(most, within_reach(step, axis));
    if (axis >= end || tiling.tiles > 1) most = 1;
    if (most < extent && most >= 64) most -= most % 64;
    const int64_t tile = tiling.extents[axis] = axis < first ? extent : std::min(extent, most);
    tiling.counts[axis] = divide_up(extent, tile);
    tiling.tiles *= tiling.counts[axis];
    if (axis < first) continue;
    // Each launch must be made of whole vectors.
    if (tile < extent && step.is_product() && variant.grid.wide != 0 &&
        axis + most_batch_axes < end)
      return false;
    if (tile < extent && (positions * tile % grain != 0 || positions * extent % grain != 0))
      return false;
    positions *= tile;
  }
  if (const auto work_bytes = rules_of(form).work_bytes)
    if (const int64_t bytes = work_bytes(step); bytes > 0) step.work = &new_scratch(planner, bytes);
  return true;
}

void launch_tile(Launcher& launcher) { rules_of(launcher.grid.form).launch(launcher); }

}  // namespace stride0::runtime
