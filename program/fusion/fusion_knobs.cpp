#include "program/fusion/fusion_knobs.h"

#include "support/text.h"

namespace stride0 {

std::vector<FusionKnobs> FusionKnobs::all() {
  std::vector<FusionKnobs> knobs;
  for (const Split split : {Huge, Long, Short})
    for (const Store store : {IfCostly, Always, Never}) knobs.push_back({store, split});
  return knobs;
}

std::string FusionKnobs::text() const {
  constexpr std::string_view stores[] = {"", " store=always", " store=never"};
  constexpr std::string_view splits[] = {"", " split=long", " split=short"};
  return str("function", stores[store], splits[split]);
}

}  // namespace stride0
