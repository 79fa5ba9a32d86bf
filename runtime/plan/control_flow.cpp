#include "runtime/plan/control_flow.h"

#include "runtime/plan/region.h"

namespace stride0::runtime {
namespace {

/// Those of a kind up to the loop's end, by their numbers.
std::span<const Step*> steps_by_number(Planner& planner, const Step* enter, StageKind kind) {
  int count = 0;
  for (const Step* step = enter; step->kind != StageKind::Repeat; step = step->next)
    if (step->kind == kind) count = std::max(count, step->number + 1);
  const auto steps = planner.keep<const Step*>(count);
  for (const Step* step = enter; step->kind != StageKind::Repeat; step = step->next)
    if (step->kind == kind && step->number >= 0) steps[step->number] = step;
  return steps;
}

/// Gives the loop's Repeat.
Step* link_loop(Planner& planner, Step* enter) {
  Step* exit = enter;
  Step* step = enter->next;
  for (; step->kind != StageKind::Repeat; step = step->next) {
    if (step->kind == StageKind::Test || step->kind == StageKind::Routine) exit = step;
    if (step->kind == StageKind::Enter) step = link_loop(planner, step);
    planner.plan.has_threads_in_a_loop |=
        (step->region != nullptr ? step->region->tasks : step->tiling.tasks) > 1;
  }
  exit->partner = step;
  enter->count = exit->count;
  if (exit->kind == StageKind::Routine) {
    exit->routine->binds = steps_by_number(planner, enter, StageKind::Bind);
    exit->routine->segments = steps_by_number(planner, enter, StageKind::Segment);
  } else {
    step->partner = enter;
  }
  return step;
}

}  // namespace

void link_loops(Planner& planner) {
  for (Step* step = planner.plan.steps; step != nullptr; step = step->next) {
    if (step->kind == StageKind::Enter) step = link_loop(planner, step);
    planner.plan.has_threads_in_a_loop |= is_the_runtimes_own(step->kind) && step->tiling.tasks > 1;
  }
}

}  // namespace stride0::runtime
