// Loops and checks on data: the steps that decide which step runs next.
#pragma once

#include "runtime/plan/plan.h"

namespace stride0::runtime {

/// Gives the steps of each loop their partners.
void link_loops(Plan& plan);

/// Visits the steps that run a kernel, in the order in which they run. `is_set` reads a flag. Gives
/// the Verify that failed, if any.
template <typename Run, typename IsSet>
const Step* follow_steps(const Plan& plan, Run run, IsSet is_set) {
  for (const Step* step = plan.steps; step != nullptr; step = step->next) {
    if (!steers(step->kind)) {
      run(*step);
    } else if (step->kind == StageKind::Repeat) {
      step = step->partner;
    } else if (step->kind != StageKind::Enter && !is_set(step->operands[0])) {
      if (step->kind == StageKind::Verify) return step;
      step = step->partner;
    }
  }
  return nullptr;
}

}  // namespace stride0::runtime
