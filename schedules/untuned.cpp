#include "schedules/untuned.h"

#include "schedules/budget.h"
#include "schedules/traits.h"

namespace stride0 {
namespace {

/// A smaller gain that the model predicts is as often a loss.
constexpr double least_effect = 0.05;

/// Each result may overwrite an input, as in an optimiser's step.
bool may_update_several_states(const Problem& problem) {
  const auto results = std::ssize(problem.kernel.map().outputs);
  const Access whole{Along::Dense, Across::Packed};
  return results > 1 && problem.pattern.inner == 0 &&
         std::ranges::count(problem.pattern.access, whole) >= 2 * results;
}

/// Where the other families would go element by element, waste most of each vector, or need many
/// rows.
bool gains_from_cells(const Problem& problem) {
  if (!cells_family().applies(problem)) return false;
  const Cell& cell = problem.pattern.cell;
  if (cell.extents.empty())
    return problem.pattern.inner == 0 && !rows_family().applies(problem) &&
           !squares_family().applies(problem);
  if (cell.extents.size() > 1) return true;
  return cell.size() < 8 || !(problem.is_plain() || squares_family().applies(problem));
}

/// The model knows how fast code is, but not which calls it would leave to the general path.
bool can_stand_in(const Problem& problem, const Schedule& other, const Schedule& usual) {
  const Layout given = family_named(usual.family).layout(problem, usual);
  // `blocks` takes every call. With long rows, its copying would cost most beyond the cache.
  if (other.family == "blocks") return problem.pattern.inner != 0 && given.path == runtime::Direct;
  if (other.family != usual.family || other.fixed != usual.fixed || other.form != usual.form ||
      other.tail != usual.tail)
    return false;
  const Layout own = family_named(other.family).layout(problem, other);
  return own.access == given.access && own.rows <= given.rows && own.planes <= given.planes &&
         (own.columns <= given.columns || !usual.cell.exists());
}

}  // namespace

std::vector<Schedule> usual_schedules(const Problem& problem, bool static_inner) {
  if (problem.target.is_gpu()) {
    std::vector<Schedule> schedules;
    for (const Family* const family : families())
      if (family->suits(problem))
        std::ranges::copy(static_cast<const GpuFamily*>(family)->untuned(problem, static_inner),
                          std::back_inserter(schedules));
    return schedules;
  }
  if (problem.kernel.needs_statements()) return {steps_family().start(problem)};
  if (problem.kernel.reduces()) {
    Schedule schedule = first_family(problem).start(problem);
    if (problem.pattern.is_product()) return {schedule};
    if (static_inner && problem.pattern.inner != 0 && lanes_family().applies(problem))
      schedule.fixed = 1;
    // Each addition waits for the last, so a cheap kernel has time for a second row.
    if (lanes_family().applies(problem) && problem.pattern.inner == 0 &&
        Budget(problem).is_light()) {
      Schedule pairs = schedule;
      pairs.rows = 2;
      return {pairs, schedule};
    }
    return {schedule};
  }
  std::vector<Schedule> schedules;
  const int inner = problem.pattern.inner;
  const bool only_interleaves = problem.outputs_are(Along::Interleaved) &&
                                problem.inputs_among({Along::Expands, Along::Dense});
  if (gains_from_cells(problem))
    return {cells_family().start(problem), blocks_family().start(problem)};
  if ((problem.pattern.is_stencil || may_update_several_states(problem)) &&
      aligned_rows_family().applies(problem))
    return {aligned_rows_family().start(problem)};
  if (inner == 0 && problem.widens_every_third_byte() && cells_family().applies(problem))
    schedules.push_back(cells_family().start(problem));
  if (squares_family().applies(problem)) schedules.push_back(squares_family().start(problem));
  if (tiles_family().applies(problem) && !only_interleaves) {
    schedules.push_back(tiles_family().start(problem));
    return schedules;
  }
  if (short_rows_family().applies(problem) &&
      (inner < 8 || (static_inner && inner < 2 * problem.lanes())))
    schedules.push_back(short_rows_family().start(problem));
  // Blocks fill whole vectors, which outweighs their copying when rows are very short or the work
  // is costly.
  if (rows_family().applies(problem) &&
      problem.row_holds(Budget(problem).is_costly() ? problem.lanes()
                                                    : std::min(4, problem.lanes()))) {
    Schedule rows = rows_family().start(problem);
    rows.fixed = static_inner && inner != 0 ? 1 : 0;
    if (!rows_family().allows(problem, rows)) rows.fixed = 0;
    schedules.push_back(rows);
  }
  if (schedules.empty()) schedules.push_back(blocks_family().start(problem));
  return schedules;
}

std::vector<Schedule> untuned_schedules(const Problem& problem, bool static_inner,
                                        const CostModel& model) {
  std::vector<Schedule> schedules = usual_schedules(problem, static_inner);
  // One short row that stands for all of them says too little about the others.
  if (!model.knows(problem.target.vector_bytes) || (problem.pattern.inner != 0 && !static_inner))
    return schedules;
  const Traits traits = traits_of(problem);
  const Schedule usual = schedules.front();
  double least = model.effect(usual.text(), traits) - least_effect;
  for (const Schedule& other : search_space(problem, runtime::Tiny)) {
    if (other != other.code_only() || !can_stand_in(problem, other, usual)) continue;
    if (const double effect = model.effect(other.text(), traits); effect < least) {
      least = effect;
      schedules.front() = other;
    }
  }
  // A later one would take its calls.
  if (schedules.front().family != usual.family) schedules.resize(1);
  return schedules;
}

}  // namespace stride0
