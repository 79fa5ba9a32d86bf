// The families for reductions and row regions on a GPU. team.h says how their kernels work.
#include <algorithm>
#include <numeric>

#include "schedules/budget.h"
#include "schedules/families/gpu/teams/warp_rows.h"

namespace stride0 {
namespace {

using runtime::GridForm;
using runtime::most_lanes;

/// A thread has no loop: all its items are written out, and take the budget of so many.
constexpr int written_loops = 6;
/// The team of a whole segment.
constexpr int segment_threads = runtime::longest_segment / run_length;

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

/// For a warp with a run of each lane, where a thread takes `vector` elements side by side.
bool suits_warps(const Problem& problem, const Schedule& schedule, const Layout& layout,
                 int threads) {
  if (schedule.vector == 1 && schedule.wide == 0 && threads == segment_threads) return true;
  return (schedule.vector == 1
              ? schedule.wide == 0
              : schedule.wide != 0 && has_wide_accesses(problem, schedule, layout.grid.form)) &&
         shared_bytes_of_warp_rows(problem.kernel, layout, threads) <= GpuFamily::most_shared_bytes;
}

/// Of the largest type that is dense, so that no access is over 128 bits wide.
int usual_vector(const Problem& problem) {
  const std::vector<Element> types = problem.kernel.operands();
  int bytes = 2;
  for (size_t i = 0; i < types.size(); ++i)
    if (const Access access = problem.pattern.access[i];
        access.along == Along::Dense && access.across != Across::Repeats)
      bytes = std::max(bytes, bytes_of(types[i]));
  return 16 / bytes;
}

class RowTeams final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "row_teams"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a team of threads, from a part of a warp to a block, holds each row in registers";
  }
  [[nodiscard]] bool reduces() const override { return true; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.target.is_gpu() && problem.kernel.lead().order == RegionOp::InLanes &&
           !problem.pattern.has_segments;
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
    if (!problem.row_holds(2 * most_lanes)) return {fitted(problem, 4, 1, 0)};
    std::vector<Schedule> schedules;
    for (const Schedule& schedule :
         {fitted(problem, 4, 4, 1), fitted(problem, 4, 4, 0),
          fitted(problem, usual_vector(problem), run_length, 1), fitted(problem, 1, run_length, 0)})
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
    if ((schedule.unroll > 1) != problem.row_holds(2 * most_lanes)) return false;
    if (schedule.unroll == run_length)
      return suits_warps(problem, schedule, layout(problem, schedule), segment_threads);
    return problem.row_holds(schedule.vector) &&
           fits_a_thread(problem, schedule, GridForm::Rows, schedule.unroll) &&
           (schedule.wide == 0 || has_wide_accesses(problem, schedule, GridForm::Rows));
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    if (schedule.unroll == run_length) {
      Layout layout =
          team_layout(problem, schedule, GridForm::WarpRows, run_length / schedule.vector);
      layout.shortest = most_lanes;
      return layout;
    }
    Layout layout = team_layout(problem, schedule, GridForm::Rows, schedule.unroll);
    layout.shortest =
        schedule.unroll > 1 ? most_lanes : (schedule.vector > 1 ? schedule.vector : 0);
    layout.longest = (schedule.unroll + 1) * most_lanes - 1;
    return layout;
  }
  [[nodiscard]] int most_threads(const Layout& layout) const override {
    return layout.grid.form == GridForm::Rows ? layout.grid.threads : segment_threads;
  }

  void write(GridCode& code, const Schedule& /*schedule*/, const Layout& layout,
             int /*pass*/) const override {
    (layout.grid.form == GridForm::Rows ? write_short_rows : write_warp_rows)(code, layout);
  }
};

class LongRowBlocks final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "long_rows"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a block sweeps each long row, and keeps what it can in registers and shared memory";
  }
  [[nodiscard]] bool reduces() const override { return true; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.target.is_gpu() && problem.kernel.lead().order == RegionOp::InLanes;
  }

  [[nodiscard]] Schedule fitted(const Problem& problem, int vector) const {
    Schedule schedule{.family = "long_rows",
                      .vector = vector,
                      .wide = vector > 1 ? 1 : 0,
                      .group = segment_threads};
    if (!allows(problem, schedule)) return fitted(problem, vector / 2);
    // More of a row then stays on the chip, but a thread has only 64 registers.
    Schedule larger = schedule;
    larger.group *= 2;
    const Layout own = layout(problem, larger);
    const bool is_light = own.grid.held_bytes <= 4 * run_length && own.rank == 1 &&
                          problem.kernel.operands().size() <= 4 &&
                          Budget(problem).shared_by(written_loops).allows(2);
    return problem.kernel.ops.size() > 1 && !problem.is_general() && is_light &&
                   allows(problem, larger)
               ? larger
               : schedule;
  }
  [[nodiscard]] std::vector<Schedule> untuned(const Problem& problem,
                                              bool /*static_inner*/) const override {
    if (!problem.pattern.has_segments && !problem.is_general()) return {};
    if (start(problem).vector == 1) return {start(problem)};
    return {start(problem), fitted(problem, 1)};
  }
  [[nodiscard]] Schedule start(const Problem& problem) const override {
    return fitted(problem, usual_vector(problem));
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::vector, {1, 2, 4, 8}},
            {&Schedule::wide, {0, 1}},
            {&Schedule::group, {segment_threads, 2 * segment_threads}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    return (schedule.group == segment_threads || problem.target.device == Device::Cuda) &&
           suits_warps(problem, schedule, layout(problem, schedule), schedule.group);
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    Layout layout =
        team_layout(problem, schedule, GridForm::LongRows, run_length / schedule.vector);
    const std::vector<int> held = held_bytes(problem.kernel, layout);
    layout.grid.held_bytes =
        problem.kernel.ops.size() > 1 ? std::reduce(held.begin(), held.end()) : 0;
    layout.snug = !problem.is_general();
    return layout;
  }

  void write(GridCode& code, const Schedule& /*schedule*/, const Layout& layout,
             int /*pass*/) const override {
    write_long_rows(code, layout);
  }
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

  void write(GridCode& code, const Schedule& /*schedule*/, const Layout& layout,
             int /*pass*/) const override {
    write_column_teams(code, layout);
  }
};

}  // namespace

const GpuFamily& row_teams_family() {
  static const RowTeams family;
  return family;
}

const GpuFamily& long_rows_family() {
  static const LongRowBlocks family;
  return family;
}

const GpuFamily& column_teams_family() {
  static const ColumnTeams family;
  return family;
}

}  // namespace stride0
