// Loops and checks on data: the steps that decide which step runs next.
#pragma once

#include <algorithm>

#include "runtime/plan/plan.h"

namespace stride0::runtime {

/// Gives the steps of each loop their partners.
void link_loops(Plan& plan);

/// Visits the steps that run a kernel, in the order in which they run. `is_set` reads a flag. Gives
/// the Verify that failed, if any. Meanwhile `swapped_places` says where the values that swap lie.
template <typename Run, typename IsSet>
const Step* follow_steps(const Plan& plan, int64_t*& swapped_places, Run run, IsSet is_set) {
  int64_t places[2 * most_swaps];
  std::ranges::transform(plan.swapped, swapped_places = places, &Memory::place);
  for (const Step* step = plan.steps; step != nullptr; step = step->next) {
    if (!is_control_flow(step->kind)) {
      run(*step);
    } else if (step->kind == StageKind::Swap) {
      std::swap(places[step->operands[0].memory->slot], places[step->operands[1].memory->slot]);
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
