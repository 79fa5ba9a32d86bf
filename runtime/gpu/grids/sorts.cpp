// The launches of a sort, and of a scatter, which may sort its positions by their places.
#include <algorithm>
#include <utility>

#include "runtime/gpu/launcher.h"
#include "runtime/integers.h"
#include "runtime/plan/sort.h"

namespace stride0::runtime {
namespace {

/// With no more positions that may meet, or so many that cannot, sorting would not pay.
constexpr int64_t few_meeting_positions = 16;
constexpr int64_t plenty_of_owners = 1 << 17;

int64_t tile_of(const stride0_grid& grid) { return int64_t{grid.threads} * grid.unroll; }

int64_t bytes_to_sort(const stride0_grid& grid, int64_t words, int64_t length) {
  return words * int64_t{sizeof(int64_t)} * (length > tile_of(grid) ? 2 : 1);
}

/// Leaves the place of the sorted words in `source`.
void sort_rows(Launcher& launcher, int64_t rows, int64_t length, int64_t wanted) {
  const stride0_grid& grid = launcher.grid;
  GridCall::Sort& sort = launcher.call.sort;
  const int64_t tile = tile_of(grid);
  sort.rows = rows;
  sort.length = length;
  sort.wanted = wanted;
  sort.source = rows * length;
  const auto pass = [&](int64_t width, int64_t row_blocks, int64_t blocks, SortPass which) {
    sort.width = width;
    sort.row_blocks = row_blocks;
    sort.by_row = divisor_for(row_blocks);
    sort.is_last = width * (which == MergeRuns ? 2 : 1) >= length ? 1 : 0;
    launcher.launch(blocks, grid.threads, which);
    std::swap(sort.source, sort.target);
  };
  const int64_t first = std::clamp<int64_t>(power_of_two_from(length), grid.unroll, tile);
  pass(first, divide_up(length, first), divide_up(rows * divide_up(length, first), tile / first),
       SortTiles);
  for (int64_t width = tile; width < length; width *= 2) {
    sort.pair_blocks = divide_up(std::min(2 * width, wanted), tile);
    sort.by_pair = divisor_for(sort.pair_blocks);
    const int64_t row_blocks = divide_up(length, 2 * width) * sort.pair_blocks;
    pass(width, row_blocks, rows * row_blocks, MergeRuns);
  }
}

int64_t sort_work_bytes(const Step& step) {
  const int64_t length = step.sort->length;
  const stride0_grid& grid = step.variant->grid;
  return length <= tile_of(grid) ? 0 : bytes_to_sort(grid, step.tiling.extents[0] * length, length);
}

void launch_sort_passes(Launcher& launcher) {
  const SortPlan& sort = *launcher.step.sort;
  sort_rows(launcher, launcher.describe_axes(AxisList::range(0, 1), 0, 1), sort.length, sort.count);
}

/// The axes of a scatter's tile.
struct ScatterAxes {
  AxisList meeting;
  AxisList others;  // first those of its columns, along which the place stays the same
  int64_t length = 1;
  int64_t columns = 1;
  int64_t lists = 1;

  ScatterAxes(const stride0_variant& variant, const Step& step, const int64_t* extents) {
    AxisList of_lists;
    for (int axis = 0; axis < variant.needs.rank; ++axis) {
      bool moves_the_place = false;
      for (int i = 0; i < step.kernel->inputs; ++i)
        moves_the_place |=
            (variant.grid.indices >> i & 1) != 0 && step.operands[i].strides[axis] != 0;
      const bool meets = step.outputs()[0].strides[axis] == 0;
      (meets ? meeting : (moves_the_place ? of_lists : others)).add(axis);
      (meets ? length : (moves_the_place ? lists : columns)) *= extents[axis];
    }
    for (int i = 0; i < of_lists.count; ++i) others.add(of_lists.numbers[i]);
  }
};

ScatterAxes describe_scatter(Launcher& launcher) {
  const ScatterAxes axes(*launcher.step.variant, launcher.step, launcher.tile.extents);
  launcher.call.count = launcher.describe_axes(axes.others, 0, most_kept_axes);
  launcher.call.length = launcher.describe_axes(axes.meeting, most_kept_axes, most_reduced_axes);
  return axes;
}

void launch_owners(Launcher& launcher) {
  describe_scatter(launcher);
  launcher.launch(divide_up(launcher.call.count, launcher.grid.threads), launcher.grid.threads);
}

bool suits_sorting(const stride0_variant& variant, const Step& step,
                   const DLTensor* const* tensors) {
  const ScatterAxes axes(variant, step, step.extents);
  const Operand& output = step.outputs()[0];
  if (axes.length <= few_meeting_positions || axes.columns * axes.lists >= plenty_of_owners ||
      (output.spread.high - output.spread.low) / output.bytes >= UINT32_MAX)
    return false;
  return variant.grid.wide == 0 || (axes.columns > 1 && axes.others.numbers[0] == 0 &&
                                    step.extents[0] % variant.grid.vector == 0 &&
                                    allows_wide_accesses(variant, step, 0, tensors));
}

int64_t scatter_work_bytes(const Step& step) {
  const ScatterAxes axes(*step.variant, step, step.tiling.extents);
  return bytes_to_sort(step.variant->grid, axes.lists * axes.length, axes.length);
}

void launch_sorted_scatter(Launcher& launcher) {
  const stride0_grid& grid = launcher.grid;
  GridCall::Sort& sort = launcher.call.sort;
  const ScatterAxes axes = describe_scatter(launcher);
  const Operand& output = launcher.step.outputs()[0];
  sort.columns = axes.columns;
  sort.lowest = output.spread.low / output.bytes;
  sort_rows(launcher, axes.lists, axes.length, axes.length);
  sort.by_columns = divisor_for(axes.columns / grid.vector);
  sort.row_blocks = divide_up(axes.length, grid.unroll);
  sort.by_row = divisor_for(sort.row_blocks);
  launcher.launch(
      divide_up(axes.lists * sort.row_blocks * (axes.columns / grid.vector), grid.threads),
      grid.threads, ApplyUpdates);
}

}  // namespace

const GridRules sort_rules = {nullptr, sort_work_bytes, launch_sort_passes};
const GridRules owner_rules = {nullptr, nullptr, launch_owners};
const GridRules sorted_scatter_rules = {suits_sorting, scatter_work_bytes, launch_sorted_scatter};

}  // namespace stride0::runtime
