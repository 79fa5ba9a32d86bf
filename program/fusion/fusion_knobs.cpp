#include "program/fusion/fusion_knobs.h"

#include "support/text.h"

namespace stride0 {

std::vector<FusionKnobs> FusionKnobs::all(bool for_gpu) {
  std::vector<FusionKnobs> knobs;
  for (const Split split : {Huge, Long, Short})
    for (const Store store : {IfCostly, Always, Never})
      knobs.push_back({.store = store, .split = split, .for_gpu = for_gpu});
  if (for_gpu) {
    for (const Inline inlines : {Tiny, Large})
      knobs.push_back({.inlines = inlines, .for_gpu = true});
    return knobs;
  }
  using runtime::InnerValues;
  for (const Store store : {IfCostly, Always})
    for (const InnerValues inner : {InnerValues::SlidingRows, InnerValues::Tiles})
      for (const int block_kib : {32, 128, 512})
        knobs.push_back({.store = store, .inner = inner, .block_kib = block_kib});
  knobs.push_back({.inner = InnerValues::Stored});
  for (const Inline inlines : {Tiny, Large}) knobs.push_back({.inlines = inlines});
  return knobs;
}

std::string FusionKnobs::text() const {
  constexpr std::string_view stores[] = {"", " store=always", " store=never"};
  constexpr std::string_view splits[] = {"", " split=long", " split=short"};
  constexpr std::string_view inners[] = {"", " inner=tiles", " inner=stored"};
  constexpr std::string_view sizes[] = {"", " inline=tiny", " inline=large"};
  return str("function", stores[store], splits[split], sizes[inlines],
             inners[static_cast<int>(inner)], block_kib != 0 ? str(" block_kib=", block_kib) : "");
}

}  // namespace stride0
