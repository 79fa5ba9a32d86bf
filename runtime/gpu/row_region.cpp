#include "runtime/gpu/row_region.h"

#include "runtime/integers.h"
#include "runtime/shapes/reduction_nest.h"

namespace stride0::runtime {

bool add_row_region(Planner& planner, const Stage& stage, List domain, std::span<View> views) {
  const int64_t elements = count_elements(domain.data(), std::ssize(domain));
  const auto results = planner.make<int64_t>(std::ssize(domain));
  for (size_t axis = 0; axis < domain.size(); ++axis)
    results[axis] = (stage.reduced >> axis & 1) != 0 ? 1 : domain[axis];
  for (View& view : views) {
    const std::optional<View> shaped =
        reshape_in_place(planner, view, view.count == elements ? domain : results);
    if (!shaped || has_split_axis(*shaped)) return false;
    view = broadcast_view(planner, *shaped, domain, nullptr);
  }
  add_stage(planner, stage, views);
  return true;
}

}  // namespace stride0::runtime
