#include "runtime/plan/control_flow.h"

namespace stride0::runtime {
namespace {

/// Gives the loop's Repeat.
Step* link_loop(Step* enter) {
  Step* test = enter;
  Step* step = enter->next;
  for (; step->kind != StageKind::Repeat; step = step->next) {
    if (step->kind == StageKind::Test) test = step;
    if (step->kind == StageKind::Enter) step = link_loop(step);
  }
  test->partner = step;
  step->partner = enter;
  return step;
}

}  // namespace

void link_loops(Plan& plan) {
  for (Step* step = plan.steps; step != nullptr; step = step->next)
    if (step->kind == StageKind::Enter) step = link_loop(step);
}

}  // namespace stride0::runtime
