// The fixed order of a reduction (docs/numerics.md), for a few items of any kind.
#pragma once

#include <bit>
#include <span>
#include <vector>

namespace stride0 {

/// Of a row of fewer than 64, in which each lane gets one item, or two.
template <typename Item, typename Combine>
Item combine_in_lanes(std::span<const Item> items, Combine combine) {
  const size_t width = std::bit_floor(items.size());
  std::vector<Item> lanes(items.begin(), items.begin() + static_cast<int>(width));
  for (size_t lane = 2 * width - items.size(); lane < width; ++lane)
    lanes[lane] = combine(lanes[lane], items[items.size() - width + lane]);
  for (size_t half = width / 2; half > 0; half /= 2)
    for (size_t lane = 0; lane < half; ++lane)
      lanes[lane] = combine(lanes[lane], lanes[lane + half]);
  return lanes[0];
}

}  // namespace stride0
