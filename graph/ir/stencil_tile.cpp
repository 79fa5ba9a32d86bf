#include "graph/ir/stencil_tile.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>

namespace stride0 {
namespace {

using Box = StencilTile::Box;
using Range = StencilTile::Range;

constexpr int64_t most_shared_bytes = 48 << 10;
constexpr int64_t warp = 32;
/// The share of its own at which an axis is long enough, and that under which storing is better.
constexpr double good_share = 0.85;
constexpr double least_share = 0.45;
/// Of a thread's code, in the units of Kernel::cost.
constexpr int most_written_cost = 3000;
/// Its results wait in registers, and so does about one in eight of its loads.
constexpr int most_held_values = 48;

bool widen(Box& box, const Box& more) {
  if (box.empty()) box = more;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    if (box[axis].scale != more[axis].scale) return false;
    box[axis].low = std::min(box[axis].low, more[axis].low);
    box[axis].high = std::max(box[axis].high, more[axis].high);
  }
  return true;
}

bool find_boxes(const Kernel& kernel, StencilTile& tile) {
  tile.ops.resize(kernel.ops.size());
  for (size_t i = kernel.ops.size(); i-- > 0;) {
    const RegionOp& op = kernel.ops[i];
    Box& own = tile.ops[i];
    if (op.arrays.empty()) own.resize(kernel.extents.size());
    for (const int array : op.arrays)
      if (!widen(own, tile.arrays[array].box)) return false;
    for (size_t input = 0; input < op.sources.size(); ++input) {
      if (op.sources[input] >= 0) continue;
      const auto& [steps, shifts] = op.reaches[input];
      Box read;
      for (size_t axis = 0; axis < own.size(); ++axis) {
        const auto at = [&](int64_t position) {
          return steps[axis] * (position - op.corner[axis]) + shifts[axis];
        };
        read.push_back({own[axis].scale * steps[axis], at(own[axis].low), at(own[axis].high)});
      }
      const size_t array = ~op.sources[input];
      tile.arrays.resize(std::max(tile.arrays.size(), array + 1));
      tile.arrays[array].type = op.map.inputs[input];
      if (!widen(tile.arrays[array].box, read)) return false;
    }
  }
  return true;
}

/// An array that no later op reads leaves its place to the next.
void place_arrays(const Kernel& kernel, StencilTile& tile) {
  std::vector<std::pair<int64_t, int>> alive;  // their ends, in the order of their places
  tile.shared_bytes = 0;
  for (auto op = kernel.ops.begin(); op != kernel.ops.end(); ++op) {
    std::erase_if(alive, [&](const auto& own) {
      return std::none_of(op, kernel.ops.end(), [&](const RegionOp& later) {
        return std::ranges::count(later.sources, ~own.second) > 0;
      });
    });
    for (const int number : op->arrays) {
      if (std::ranges::count(alive | std::views::values, number) > 0) continue;
      StencilTile::Array& array = tile.arrays[number];
      int64_t bytes = bytes_of(array.type);
      for (size_t axis = 0; axis < array.box.size(); ++axis)
        bytes *= array.box[axis].extent(tile.extents[axis]);
      bytes = (bytes + 7) / 8 * 8;
      array.place = 0;
      auto next = alive.begin();
      for (; next != alive.end() && array.place + bytes > tile.arrays[next->second].place; ++next)
        array.place = next->first;
      alive.emplace(next, array.place + bytes, number);
      tile.shared_bytes = std::max(tile.shared_bytes, array.place + bytes);
    }
  }
}

class Axes {
 public:
  Axes(const Kernel& kernel, const StencilTile& tile) : kernel_(kernel), tile_(tile) {}

  /// Of the largest box around a tile of that length.
  [[nodiscard]] int64_t span(size_t axis, int64_t length) const {
    return std::ranges::max(tile_.ops | std::views::transform([&](const Box& box) {
                              return box[axis].extent(length);
                            }));
  }
  [[nodiscard]] double share(size_t axis, int64_t length) const {
    const int64_t own = span(axis, length + 1) - span(axis, length);
    return std::min(static_cast<double>(own * length) / static_cast<double>(span(axis, length)),
                    1.0);
  }
  [[nodiscard]] bool covers(size_t axis, int64_t length) const {
    return length == kernel_.extents[axis];
  }
  /// The longest tile whose boxes fit, or 0.
  [[nodiscard]] int64_t longest_within(size_t axis, int64_t room) const {
    int64_t length = 0;
    while (span(axis, length + 1) <= room && (length == 0 || !covers(axis, length))) ++length;
    return length;
  }

 private:
  const Kernel& kernel_;
  const StencilTile& tile_;
};

}  // namespace

std::optional<StencilTile> StencilTile::of(const Kernel& kernel, int most_threads,
                                           int most_positions) {
  StencilTile tile{};
  if (!find_boxes(kernel, tile)) return std::nullopt;
  const Axes axes(kernel, tile);
  const int last = static_cast<int>(kernel.extents.size()) - 1;
  tile.walked_axis = last - 1;
  for (int axis = last - 1; axis >= 0; --axis)
    if (axes.span(axis, 1) > 1) tile.walked_axis = axis;

  tile.extents.assign(last + 1, 1);
  for (int axis = 0; axis <= last; ++axis)
    tile.threads.push_back(axis == tile.walked_axis ? 1 : axes.span(axis, 1));
  const auto grow = [&](int axis) {
    const auto room =
        static_cast<int64_t>(std::bit_ceil(uint64_t(axes.span(axis, tile.extents[axis] + 1))));
    const int64_t length = axes.longest_within(axis, room);
    const int64_t threads = axes.covers(axis, length) ? axes.span(axis, length) : room;
    if (axis == tile.walked_axis || length == tile.extents[axis] ||
        tile.thread_count() / tile.threads[axis] * threads > most_threads)
      return false;
    tile.extents[axis] = length;
    tile.threads[axis] = threads;
    return true;
  };
  // A warp's accesses must be neighbours.
  for (int64_t axis = last, side_by_side = 1; axis >= 0; side_by_side *= tile.threads[axis--])
    while (side_by_side * tile.threads[axis] < (last == 0 ? most_threads : warp) &&
           grow(static_cast<int>(axis))) {
    }
  std::vector<int> order(last + 1);
  std::iota(order.begin(), order.end(), 0);
  const auto share = [&](int axis) { return axes.share(axis, tile.extents[axis]); };
  do std::ranges::stable_sort(order, {}, share);
  while (
      std::ranges::any_of(order, [&](int axis) { return share(axis) < good_share && grow(axis); }));
  if (tile.thread_count() > most_threads) return std::nullopt;
  // Its stores then start on sectors.
  if (int64_t& row = tile.extents.back(); row > 48 && !axes.covers(last, row)) row -= row % 8;

  if (const int walked = tile.walked_axis; walked >= 0) {
    const int64_t stretches = most_threads / tile.thread_count();
    tile.extents[walked] = axes.longest_within(walked, stretches * most_positions);
    if (tile.extents[walked] == 0) return std::nullopt;
    tile.threads[walked] = std::min(stretches, axes.span(walked, tile.extents[walked]));
  }
  place_arrays(kernel, tile);
  return tile.shared_bytes <= most_shared_bytes ? std::optional(tile) : std::nullopt;
}

std::optional<std::pair<int, int>> StencilTile::usual_threads_and_positions(const Kernel& kernel) {
  std::optional<std::pair<int, int>> best;
  double best_share = least_share;
  int most_values = 0;
  for (const RegionOp& op : kernel.ops) {
    int words = 0;
    for (const Element type : op.results()) words += (bytes_of(type) + 3) / 4;
    most_values = std::max(most_values, words * static_cast<int>(op.sources.size() / 8 + 1));
  }
  for (const int threads : {256, 512}) {
    for (const int positions : {16, 8, 4}) {
      const std::optional<StencilTile> tile = of(kernel, threads, positions);
      if (!tile || positions * kernel.cost() > most_written_cost ||
          positions * most_values > most_held_values || tile->share_of_its_own() < best_share)
        continue;
      best = {threads, positions};
      // A larger block must be clearly better, since fewer of them run at once.
      best_share = tile->share_of_its_own() * 1.1;
    }
  }
  return best;
}

int64_t StencilTile::thread_count() const {
  return std::reduce(threads.begin(), threads.end(), int64_t{1}, std::multiplies());
}

double StencilTile::share_of_its_own() const {
  double least = 1;
  for (const Box& box : ops) {
    double share = 1;
    for (size_t axis = 0; axis < box.size(); ++axis)
      share *= static_cast<double>(box[axis].scale * extents[axis]) /
               static_cast<double>(box[axis].extent(extents[axis]));
    least = std::min(least, share);
  }
  return least;
}

}  // namespace stride0
