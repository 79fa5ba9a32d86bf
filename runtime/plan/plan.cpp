#include "runtime/plan/plan.h"

#include "runtime/gpu/immediates.h"
#include "runtime/machine.h"
#include "runtime/plan/control_flow.h"
#include "runtime/plan/dispatch.h"
#include "runtime/plan/hazards.h"
#include "runtime/plan/launch.h"
#include "runtime/plan/lifetimes.h"
#include "runtime/plan/regions.h"
#include "runtime/shapes/shape_program.h"
#include "runtime/shapes/tensors.h"

namespace stride0::runtime {
namespace {

void run_phases(Planner& planner) {
  const stride0_function& function = *planner.request.function;
  const int count = function.arguments + function.results;
  planner.plan.tensors = planner.keep<TensorPlan>(count).data();
  planner.tensor_memory = planner.keep<Memory>(count);
  for (int index = 0; index < count; ++index)
    planner.tensor_memory[index] = {.kind = Memory::Tensor, .tensor = index};
  for (int index = 0; index < function.arguments; ++index) check_tensor(planner, index);

  run_shape_program(planner);
  planner.stage = -1;
  remove_hazards(planner);
  if (function.device != nullptr) expand_lone_elements(planner.plan);
  for (Step* step = planner.plan.steps; step != nullptr; step = step->next) {
    find_pattern(*step, function.device != nullptr);
    choose_fetched_operands(*step, *step);
  }
  if (function.device == nullptr) form_regions(planner);
  for (Step* step = planner.plan.steps; step != nullptr; step = step->next)
    if (planner.request.goal == Goal::Launch && step->region == nullptr && has_a_kernel(step->kind))
      choose_launch(planner, *step, planner.request.threads);
  if (function.device != nullptr) pass_by_value(planner);
  place_intermediates(planner);
  link_loops(planner);
}

}  // namespace

Status make_plan(const Request& request, Arena& kept, Arena& temporary, Plan& plan) {
  plan = {.failed_instruction = -1};
  Planner planner{request, kept, temporary, plan, &plan.steps, processor_for(*request.function)};
  switch (setjmp(planner.refusal)) {
    case Done: run_phases(planner); return Done;
    case OutOfMemory: return OutOfMemory;
    default: return Refused;
  }
}

}  // namespace stride0::runtime
