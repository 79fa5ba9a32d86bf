#include "runtime/gpu/immediates.h"

#include "runtime/shapes/nest.h"
#include "runtime/shapes/tensors.h"

namespace stride0::runtime {

void expand_lone_elements(const Plan& plan) {
  for (const Step* step = plan.steps; step != nullptr; step = step->next)
    if (step->elements == 1)
      for (const Operand& input : step->inputs()) input.strides[0] = 0;
}

void pass_by_value(Planner& planner) {
  Plan& plan = planner.plan;
  Memory& immediate = planner.keep<Memory>(1)[0] = {.kind = Memory::Immediate};
  for (const Step* step = plan.steps; step != nullptr; step = step->next) {
    uint32_t allowed = is_control_flow(step->kind) ? 0 : UINT32_MAX;
    if (step->variant != nullptr) allowed = step->variant->grid.by_value;
    for (int i = 0; i < step->kernel->inputs; ++i) {
      Operand& input = step->operands[i];
      const bool is_listed = !input.memory->contents.empty();
      if ((allowed >> i & 1) == 0 || input.spread.exists() ||
          distinct_bytes(*step, input) != input.bytes ||
          (is_listed && input.bytes != sizeof(int64_t))) {
        ++input.memory->uses;
      } else if (is_listed) {
        input.offset = input.memory->contents[input.offset / input.bytes];
        input.memory = &immediate;
      }
    }
  }
  for (int i = 0; i < planner.request.function->arguments; ++i)
    plan.tensors[i].is_passed =
        planner.tensor_memory[i].uses == 0 && on_host(*planner.request.tensors[i]);
  for (Memory** upload = &plan.uploads; *upload != nullptr;) {
    if ((*upload)->uses == 0) {
      *upload = (*upload)->next;
    } else {
      upload = &(*upload)->next;
    }
  }
}

}  // namespace stride0::runtime
