#include "runtime/plan/sort.h"

#include <array>
#include <bit>

#include "runtime/integers.h"
#include "runtime/plan/launch.h"
#include "runtime/plan/table_step.h"

namespace stride0::runtime {

void add_sort(Planner& planner, const Stage& stage, std::span<View> views) {
  if (views[1].count == 0 || planner.request.goal == Goal::Shapes) return;
  View& keys = views[0];
  const int64_t length = keys.shape[1];
  if (has_split_axis(keys) || (length > 1 && stride_of(keys, 1) != keys.bytes))
    keys = densify(planner, keys);
  Step& step = step_of_tables(planner, stage, views, std::array{1, 1});
  const int64_t count = views[1].shape[1];
  const int64_t room = 2 * count + 64;
  step.sort =
      &(planner.keep<SortPlan>(1)[0] = {length, count, 2 * room < length ? room : length, 1});
  planner.insert(step);
}

double sort_ns(const Step& step) {
  const SortPlan& sort = *step.sort;
  const auto levels = [](int64_t n) { return static_cast<double>(std::bit_width(uint64_t(n))); };
  const double sorted = static_cast<double>(sort.room) * levels(sort.length / sort.room);
  return static_cast<double>(step.extents[0]) *
         (sorted * levels(sort.room) / 4 + static_cast<double>(sort.length) / 8);
}

void launch_sort(Planner& planner, Step& step, int threads) {
  // Each part reads the whole row, twice.
  constexpr int64_t shortest_part = 8192;
  SortPlan& sort = *step.sort;
  const int64_t rows = step.extents[0];
  const double ns = sort_ns(step);
  if (count_tasks(step, threads, ns) <= 1) threads = 1;
  if (sort.room == sort.length)
    sort.parts = std::clamp<int64_t>(std::min(threads / rows, sort.length / shortest_part), 1,
                                     SortPlan::most_parts);
  step.tiling.tasks = std::min<int64_t>(threads, rows * sort.parts);
  step.tiling.brief = is_brief(ns);
  step.work = &new_scratch(planner, step.tiling.tasks / sort.parts * round_up(sort.room, 8) * 8);
}

}  // namespace stride0::runtime
