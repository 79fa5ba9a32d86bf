#include "runtime/gpu/regions.h"

#include "runtime/integers.h"
#include "runtime/plan/table_step.h"
#include "runtime/shapes/reduction_nest.h"

namespace stride0::runtime {
namespace {

constexpr int64_t largest_stencil = 1 << 30;
/// Moving so much takes about as long as a launch.
constexpr int64_t bytes_of_a_launch = 4 << 20;
constexpr int64_t sector_bytes = 32;

bool any_two_meet(std::span<const List> boxes) {
  for (size_t a = 0; a < boxes.size(); a += 2)
    for (size_t b = 0; b < a; b += 2) {
      bool meet = true;
      for (size_t axis = 0; axis < boxes[a].size(); ++axis)
        meet &= boxes[a][axis] < boxes[b][axis] + boxes[b + 1][axis] &&
                boxes[b][axis] < boxes[a][axis] + boxes[a + 1][axis];
      if (meet) return true;
    }
  return false;
}

/// Alone, a large piece has wider accesses. But those that share sectors would each write them.
bool gains_from_one_launch(std::span<const List> boxes, List extents, int64_t bytes) {
  const int64_t elements = count_elements(extents.data(), std::ssize(extents));
  int64_t covered = 0;
  bool shares_sectors = false;
  for (size_t op = 0; op < boxes.size(); op += 2) {
    const List shape = boxes[op + 1];
    covered += count_elements(shape.data(), std::ssize(shape));
    shares_sectors |= shape.back() < extents.back() && shape.back() * bytes % sector_bytes != 0;
  }
  return !any_two_meet(boxes) &&
         (elements * bytes < bytes_of_a_launch || (shares_sectors && 2 * covered >= elements));
}

}  // namespace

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
  return add_stage_as_one_step(planner, stage, views);
}

bool add_stencil(Planner& planner, const Stage& stage, std::span<const List> boxes,
                 std::span<View> views) {
  if (planner.request.goal == Goal::Shapes || std::ranges::any_of(views, has_split_axis))
    return false;
  const int64_t rank = std::ssize(boxes[0]);
  const auto words = planner.keep<int64_t>(rank * std::ssize(boxes));
  const auto extents = planner.keep<int64_t>(rank);
  for (int64_t op = 0; 2 * op < std::ssize(boxes); ++op) {
    const List corner = boxes[2 * op];
    const List shape = boxes[2 * op + 1];
    std::ranges::copy(shape, std::ranges::copy(corner, &words[2 * op * rank]).out);
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (shape[axis] == 0 || corner[axis] + shape[axis] > largest_stencil) return false;
      if (op >= stage.number) extents[axis] = std::max(extents[axis], corner[axis] + shape[axis]);
    }
  }
  const int64_t elements = count_elements(extents.data(), rank);
  // In place, some pieces need not be written at all.
  if (elements < 0 || elements > largest_stencil ||
      (stage.number == 0 && (planner.request.placements != nullptr ||
                             !gains_from_one_launch(boxes, extents, views.back().bytes))))
    return false;

  const auto strides = planner.keep<int64_t>(rank * std::ssize(views));
  for (size_t i = 0; i < views.size(); ++i)
    for (int64_t axis = 0; axis < rank; ++axis)
      strides[i * rank + axis] = stride_of(views[i], axis) / views[i].bytes;
  Step& step = step_of_whole_tables(planner, stage, views);
  for (const Operand& operand : step.all())
    if ((operand.spread.high - operand.spread.low) / operand.bytes > INT32_MAX) return false;
  step.elements = elements;
  step.stencil = &(planner.keep<StencilPlan>(1)[0] = {extents, strides, words});
  planner.insert(step);
  return true;
}

}  // namespace stride0::runtime
