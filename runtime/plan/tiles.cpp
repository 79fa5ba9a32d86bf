#include "runtime/plan/tiles.h"

#include <algorithm>
#include <climits>
#include <numeric>

#include "runtime/integers.h"

namespace stride0::runtime {
namespace {

/// Each axis gets a share of the range of a 32-bit index.
constexpr int64_t reach_of_an_axis = INT_MAX / max_kernel_rank;
constexpr int64_t cache_line = 64;
/// An input that is read in shorter stretches than this wastes cache lines, or the memory's time.
constexpr int64_t good_stretch = 1024;

bool copies_blocks(const Step& step) { return step.variant->needs.path == Blocks; }

/// The shortest tile that the variant's code takes.
int64_t unit_of(const Step& step, int axis) {
  if (copies_blocks(step)) return 1;
  // Code for rows of one length takes them whole.
  if (axis == 0 && step.variant->serves.most_inner != 0) return step.extents[0];
  return least_extent(*step.variant, axis);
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

/// Whether the loops leave the operand's memory after a short stretch, to come back for what
/// follows.
bool crosses(const Step& step, const Operand& input) {
  int64_t stretch = input.bytes;
  int64_t longest = 0;
  for (int axis = 0; axis < step.rank; ++axis) {
    const int64_t stride = std::abs(input.strides[axis]);
    if (stride == 0 || step.extents[axis] == 1) continue;
    if (stride < longest && stretch < good_stretch) return true;
    if (stride <= stretch) stretch = stride * step.extents[axis];
    longest = std::max(longest, stride);
  }
  return false;
}

/// Lengthens `least` along the input's own innermost axes, until a tile reads it in stretches of
/// `bytes`, or has `most` elements.
void reserve_stretch(const Step& step, const Operand& input, int64_t bytes, int64_t most,
                     int64_t* least) {
  int order[STRIDE0_MAX_RANK];
  axes_by_stride(step, input, order);
  for (const int axis : std::span(order, step.rank)) {
    const int64_t stride = std::abs(input.strides[axis]);
    if (stride == 0) continue;
    const int64_t others =
        std::reduce(least, least + step.rank, int64_t{1}, std::multiplies()) / least[axis];
    const int64_t wanted = std::min({bytes / stride, step.extents[axis], most / others});
    least[axis] = std::max(least[axis], wanted);
  }
}

/// Tiles that follow each other along this axis read on in the input where the last one stopped.
int first_cut_axis(const Step& step, const Operand& input) {
  int order[STRIDE0_MAX_RANK];
  axes_by_stride(step, input, order);
  for (const int axis : std::span(order, step.rank))
    if (input.strides[axis] != 0 && step.tiling.counts[axis] > 1) return axis;
  return 0;
}

}  // namespace

void axes_by_stride(const Step& step, const Operand& operand, int* order) {
  std::iota(order, order + step.rank, 0);
  std::sort(order, order + step.rank, [&](int a, int b) {
    return std::abs(operand.strides[a]) < std::abs(operand.strides[b]);
  });
}

int64_t reachable(const Step& step, int axis) {
  int64_t longest = 1;
  for (const Operand& operand : step.all())
    longest = std::max(longest, std::abs(operand.strides[axis]) / operand.bytes);
  return std::max<int64_t>(reach_of_an_axis / longest, 1);
}

bool has_crossing_input(const Step& step) {
  return std::ranges::any_of(step.inputs(),
                             [&](const Operand& input) { return crosses(step, input); });
}

void cut_into_tiles(Step& step, int64_t budget, int64_t stretch) {
  const int axes = std::max(step.rank, max_kernel_rank);
  int64_t least[STRIDE0_MAX_RANK];
  for (int axis = 0; axis < axes; ++axis) least[axis] = unit_of(step, axis);
  // Code that transposes a strip reuses it for the planes that repeat it.
  const bool shares_strips =
      !copies_blocks(step) &&
      std::ranges::count(step.pattern.access, step.pattern.access + step.operand_count(),
                         Access{Along::Transposed, Across::Repeats}) > 0;
  const Operand* crossing = nullptr;
  for (const Operand& input : step.inputs())
    if (!shares_strips && crosses(step, input))
      reserve_stretch(step, *(crossing = &input), stretch, budget * least[0] / cache_line, least);

  // The axes spend what is left from the inside out. One that is cut leaves none for the next, so
  // that a tile is contiguous.
  int64_t reserved = std::reduce(least, least + axes, int64_t{1}, std::multiplies());
  step.tiling.tiles = step.tiling.largest = 1;
  for (int turn = 0; turn < axes; ++turn) {
    const int axis = shares_strips && (turn == 1 || turn == 2) ? 3 - turn : turn;
    reserved /= least[axis];
    const int64_t tile = cut_axis(step, axis, std::max(budget / reserved, least[axis]));
    budget = tile == step.extents[axis] || (axis == 0 && shares_strips) ? budget / tile : 1;
  }
  step.tiling.lead = crossing != nullptr ? first_cut_axis(step, *crossing) : 0;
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
