#include "runtime/tiles.h"

#include <algorithm>
#include <climits>
#include <numeric>

#include "runtime/integers.h"

namespace stride0::runtime {
namespace {

/// Each axis gets a share of the range of a 32-bit index.
constexpr int64_t reach_of_an_axis = INT_MAX / max_kernel_rank;
constexpr int64_t cache_line = 64;
/// A block of a transposed input has this many rows, so that it reads whole cache lines.
constexpr int64_t transposed_block_rows = 16;

bool copies_blocks(const Step& step) { return step.variant->needs.path == Blocks; }

/// The shortest tile that the variant's code takes.
int64_t unit_of(const Step& step, int axis) {
  return copies_blocks(step) ? 1 : least_extent(*step.variant, axis);
}

/// The longest tile that the variant's code takes.
int64_t limit_of(const Step& step, int axis) {
  if (copies_blocks(step)) return INT64_MAX;
  return axis < step.variant->needs.rank ? reachable(step, axis) : 1;
}

/// Tiles are a multiple of this long: whole cache lines of the output where `most` allows, so that
/// threads share none.
int64_t grain_of(const Step& step, int axis, int64_t most) {
  const int64_t unit = unit_of(step, axis);
  if (axis == 0) return most >= cache_line * unit ? std::max(unit, cache_line / unit * unit) : unit;
  const int64_t stride = step.outputs()[0].strides[axis];
  const int64_t lines = std::lcm(unit, cache_line / std::gcd(cache_line, stride));
  return most >= lines ? lines : unit;
}

/// Cuts one axis into even tiles of about `most` positions or fewer, and returns their extent.
int64_t cut_axis(Step& step, int axis, int64_t most) {
  const int64_t extent = step.extents[axis];
  const int64_t unit = unit_of(step, axis);
  most = std::min(most, limit_of(step, axis));
  int64_t tile = extent;
  if (extent > most) {
    const int64_t grain = grain_of(step, axis, most);
    const int64_t even = divide_up(extent, divide_up(extent, most));
    tile = std::max(round_up(even, grain), unit);
    if (tile > most && tile > grain) tile -= grain;
  }
  // A remainder that is too short for the code joins the tile before it.
  const int64_t count = std::max<int64_t>(extent / tile + (extent % tile >= unit ? 1 : 0), 1);
  const int64_t last = extent - (count - 1) * tile;
  Tiling& tiling = step.tiling;
  tiling.extents[axis] = tile;
  tiling.counts[axis] = count;
  tiling.tiles *= count;
  tiling.largest *= std::max(tile, last);
  return tile;
}

}  // namespace

int64_t reachable(const Step& step, int axis) {
  int64_t longest = 1;
  for (const Operand& operand : step.all())
    longest = std::max(longest, std::abs(operand.strides[axis]) / operand.bytes);
  return std::max<int64_t>(reach_of_an_axis / longest, 1);
}

bool has_transposed_operand(const Step& step) {
  return std::ranges::count(step.pattern.access, step.pattern.access + step.operand_count(),
                            Along::Transposed, &Access::along) > 0;
}

void cut_into_tiles(Step& step, int64_t budget) {
  step.tiling.tiles = step.tiling.largest = 1;
  const bool transposes = has_transposed_operand(step);
  // The axes spend the budget from the inside out. One that is cut leaves none for the next, so
  // that a tile is contiguous; only the columns of a transpose need not be whole.
  const auto spend = [&](int axis) {
    const int64_t tile = cut_axis(step, axis, budget);
    const bool whole = tile == step.extents[axis] || (axis == 0 && transposes);
    budget = whole ? std::max<int64_t>(budget / tile, 1) : 1;
  };
  const int64_t reserved_rows = transposes && copies_blocks(step)
                                    ? std::min(step.extents[1], transposed_block_rows)
                                    : unit_of(step, 1);
  // Code that transposes a strip reuses it along the third axis, so that comes before more rows.
  const bool planes_first = transposes && !copies_blocks(step);

  budget = std::max<int64_t>(budget / reserved_rows, 1);
  spend(0);
  if (planes_first) spend(2);
  budget *= reserved_rows;
  spend(1);
  for (int axis = planes_first ? 3 : 2; axis < std::max(step.rank, max_kernel_rank); ++axis)
    spend(axis);
}

bool outputs_fill_stretch(const Step& step) {
  const Tiling& tiling = step.tiling;
  const Operand& first = step.outputs()[0];
  int64_t low = first.offset;
  int64_t high = first.offset;
  for (const Operand& output : step.outputs()) {
    if (output.memory != first.memory || output.bytes != first.bytes ||
        !std::equal(first.strides, first.strides + step.rank, output.strides))
      return false;
    low = std::min(low, output.offset);
    high = std::max(high, output.offset);
  }
  int64_t spanned = high - low + first.bytes;
  int64_t filled = std::ssize(step.outputs()) * first.bytes;
  bool varies = false;
  for (int axis = 0; axis < step.rank; ++axis) {
    if (tiling.extents[axis] == 1) continue;
    // Tiles may differ in their outermost extent alone, and that axis must step over the others.
    if (varies) return false;
    varies = tiling.counts[axis] > 1;
    if (varies && first.strides[axis] != filled) return false;
    spanned += first.strides[axis] * (tiling.extents[axis] - 1);
    filled *= tiling.extents[axis];
  }
  return spanned == filled;
}

}  // namespace stride0::runtime
