// The families for reductions and row regions on a GPU. team_code.h says how their kernels work.
#include <algorithm>
#include <bit>

#include "runtime/abi/reduction_order.h"
#include "schedules/budget.h"
#include "schedules/families/gpu/team_code.h"

namespace stride0 {
namespace {

using runtime::GridForm;
using runtime::most_lanes;

constexpr int run_length = 1 << runtime::usual_run_shift;
/// A thread has no loop: all its items are written out, and take the budget of so many.
constexpr int written_loops = 6;

/// The bytes of one element of each input that comes from memory.
int streamed_bytes(const Problem& problem, GridForm form, int least_each) {
  int bytes = 0;
  for (size_t i = 0; i < problem.kernel.inputs.size(); ++i)
    if (is_streamed(problem.pattern.access[i], form))
      bytes += std::max(bytes_of(problem.kernel.inputs[i]), least_each);
  return bytes;
}

/// Whether a thread can hold all its loads, and its code is of a reasonable length.
bool fits_a_thread(const Problem& problem, const Schedule& schedule, GridForm form, int items) {
  const int elements = schedule.vector * items;
  return schedule.vector == 1 ||
         (elements * streamed_bytes(problem, form, schedule.wide != 0 ? 1 : 4) <=
              4 * most_held_words &&
          Budget(problem).allows(std::max(elements / written_loops, 1)));
}

/// Keeps of the pattern what the code makes use of.
Layout team_layout(const Problem& problem, const Schedule& schedule, GridForm form, int items) {
  Layout layout{.access = problem.pattern.access,
                .rank = std::min(problem.pattern.axes, runtime::most_reduced_axes),
                .grid = {form, schedule.group, schedule.vector, items}};
  for (size_t i = 0; i < layout.access.size(); ++i) {
    auto& [along, across] = layout.access[i];
    if (along != Along::Dense && along != Along::Expands) along = Along::Any;
    if (across != Across::Repeats || i >= problem.kernel.inputs.size()) across = Across::Any;
    if (schedule.wide != 0 && along == Along::Dense && !problem.kernel.is_counter(i))
      layout.grid.wide |= uint64_t{1} << i;
  }
  return layout;
}

bool has_wide_accesses(const Problem& problem, const Schedule& schedule, GridForm form) {
  return problem.target.device == Device::Cuda && schedule.vector > 1 &&
         problem.pattern.inner % schedule.vector == 0 &&
         team_layout(problem, schedule, form, 1).grid.wide != 0;
}

class RowTeams final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "row_teams"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a team of threads, from a part of a warp to a block, holds each row in registers";
  }
  [[nodiscard]] bool reduces() const override { return true; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.target.is_gpu() && problem.kernel.lead().order == RegionOp::InLanes;
  }

  /// The most lanes for a thread, up to `vector`, that it can hold.
  [[nodiscard]] Schedule fitted(const Problem& problem, int vector, int items, int wide) const {
    Schedule schedule{
        .family = "row_teams", .vector = vector, .unroll = items, .wide = wide, .group = 128};
    while (schedule.vector > 1 && !allows(problem, schedule)) schedule.vector /= 2;
    if (schedule.vector == 1) schedule.wide = 0;
    return schedule;
  }

  /// A thread of a short row takes several lanes, so that it still has many loads in flight.
  [[nodiscard]] std::vector<Schedule> untuned(const Problem& problem,
                                              bool /*static_inner*/) const override {
    if (problem.is_general()) return {fitted(problem, 1, run_length, 0)};
    if (!problem.row_holds(2 * most_lanes)) return {fitted(problem, 4, 1, 0)};
    std::vector<Schedule> schedules;
    const int narrowest =
        streamed_bytes(problem, GridForm::Rows, 1) < streamed_bytes(problem, GridForm::Rows, 4) ? 2
                                                                                                : 1;
    for (const Schedule& schedule :
         {fitted(problem, 4, 4, 1), fitted(problem, 4, 4, 0),
          fitted(problem, narrowest, run_length, 1), fitted(problem, 1, run_length, 0)})
      if (std::ranges::count(schedules, schedule) == 0) schedules.push_back(schedule);
    return schedules;
  }
  /// The pattern of a long row does not say how long, so only code for any length is tuned for it.
  [[nodiscard]] Schedule start(const Problem& problem) const override {
    const std::vector<Schedule> schedules = untuned(problem, false);
    return problem.pattern.inner != 0
               ? schedules.front()
               : *std::ranges::find(schedules, run_length, &Schedule::unroll);
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::vector, {1, 2, 4, 8}},
            {&Schedule::unroll, {1, 4, run_length}},
            {&Schedule::wide, {0, 1}},
            {&Schedule::group, {64, 128, 256}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    return problem.row_holds(schedule.vector) &&
           (schedule.unroll > 1 || !problem.row_holds(2 * most_lanes)) &&
           (schedule.unroll == 1 || problem.row_holds(2 * most_lanes) || problem.is_general()) &&
           schedule.vector * schedule.unroll <= 64 &&
           fits_a_thread(problem, schedule, GridForm::Rows, schedule.unroll) &&
           (schedule.wide == 0 || has_wide_accesses(problem, schedule, GridForm::Rows));
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    Layout layout = team_layout(problem, schedule, GridForm::Rows, schedule.unroll);
    layout.shortest = problem.row_holds(most_lanes) ? most_lanes : schedule.vector;
    if (schedule.unroll == 1) layout.shortest = schedule.vector;
    if (layout.shortest == 1) layout.shortest = 0;
    if (schedule.unroll < run_length) layout.longest = (schedule.unroll + 1) * most_lanes - 1;
    return layout;
  }
  [[nodiscard]] int most_threads(const Layout& layout) const override {
    // The team of a whole segment, or as many shorter ones as make whole warps.
    return layout.longest != 0 ? layout.grid.threads : runtime::longest_segment / run_length;
  }

  void write(GridCode& code, const Layout& layout) const override { write_teams(code, layout); }
};

class ColumnTeams final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "column_teams"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a team of threads holds each column, or a part of it, in registers";
  }
  [[nodiscard]] bool reduces() const override { return true; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.target.is_gpu() && problem.kernel.lead().is_divisible() &&
           problem.kernel.lead().order == RegionOp::InRuns;
  }

  [[nodiscard]] std::vector<Schedule> untuned(const Problem& problem,
                                              bool /*static_inner*/) const override {
    const Schedule narrow{.family = "column_teams", .group = 256};
    for (const int vector : {4, 2}) {
      const Schedule wide{.family = "column_teams", .vector = vector, .wide = 1, .group = 256};
      if (allows(problem, wide) && Budget(problem).shared_by(written_loops).allows(vector))
        return {wide, narrow};
    }
    return {narrow};
  }
  [[nodiscard]] Schedule start(const Problem& problem) const override {
    return untuned(problem, false).front();
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::vector, {1, 2, 4}},
            {&Schedule::wide, {0, 1}},
            {&Schedule::group, {128, 256, 512}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    return (schedule.wide != 0 ? has_wide_accesses(problem, schedule, GridForm::Columns)
                               : schedule.vector == 1) &&
           fits_a_thread(problem, schedule, GridForm::Columns, run_length);
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    return team_layout(problem, schedule, GridForm::Columns, run_length);
  }

  void write(GridCode& code, const Layout& layout) const override { write_teams(code, layout); }
};

}  // namespace

const GpuFamily& row_teams_family() {
  static const RowTeams family;
  return family;
}

const GpuFamily& column_teams_family() {
  static const ColumnTeams family;
  return family;
}

}  // namespace stride0
