#include "runtime/gpu/immediates.h"

#include "runtime/shapes/nest.h"

namespace stride0::runtime {

void pass_integers_as_arguments(Planner& planner) {
  Plan& plan = planner.plan;
  if (plan.uploads == nullptr) return;
  Memory& immediate = planner.keep<Memory>(1)[0] = {.kind = Memory::Immediate};
  constexpr int word = sizeof(int64_t);
  for (const Step* step = plan.steps; step != nullptr; step = step->next) {
    for (Operand& input : step->inputs()) {
      if (input.memory->contents.empty()) continue;
      if (input.bytes != word || input.spread.exists() || distinct_bytes(*step, input) != word) {
        ++input.memory->uses;
        continue;
      }
      input.offset = input.memory->contents[input.offset / word];
      input.memory = &immediate;
    }
  }
  for (Memory** upload = &plan.uploads; *upload != nullptr;) {
    if ((*upload)->uses == 0) {
      *upload = (*upload)->next;
    } else {
      upload = &(*upload)->next;
    }
  }
}

}  // namespace stride0::runtime
