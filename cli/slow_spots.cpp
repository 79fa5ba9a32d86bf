#include "cli/slow_spots.h"

#include <algorithm>
#include <map>

#include "runtime/gpu/grid_call.h"
#include "schedules/untuned.h"
#include "support/text.h"

namespace stride0 {
namespace {

/// A stage with less of a call's time is not worth a word.
constexpr double least_part = 0.1;
/// Scalar ops for each byte, beyond which arithmetic takes longer than the memory.
constexpr int most_cost_for_a_byte = 6;

bool reads_a_stored_value(const runtime::Step& step) {
  return step.pattern.size_class >= runtime::Large &&
         std::ranges::any_of(step.inputs(), [](const runtime::Operand& input) {
           return input.memory->kind == runtime::Memory::Scratch &&
                  input.memory->bytes >= runtime::size_class_limits[runtime::Cached];
         });
}

std::vector<std::string_view> causes_in(const Executable& executable, const runtime::Step& step) {
  const Build& build = executable.build();
  const Kernel& kernel = build.program.kernels[step.kernel_index];
  const Variant& variant = executable.variant_for(step);
  const Pattern pattern = Pattern::of(step, build.device != Device::Cpu);
  const auto moves = [&](Along along) {
    return std::ranges::count(pattern.access, along, &Access::along) > 0;
  };
  std::vector<std::string_view> causes;
  if (&variant == &build.variants[step.kernel_index].back() &&
      usual_schedules({kernel, pattern, variant.target}, false)[0].family !=
          variant.schedule.family)
    causes.emplace_back(
        "no code is built for this layout; give the call to `compile` with --shapes or --calls");
  if (moves(Along::Strided) && !step.is_product() && step.stencil == nullptr &&
      !runtime::is_the_runtimes_own(step.kind) && !variant.schedule.cell.exists())
    causes.emplace_back("elements that lie far apart are moved one at a time");
  if (moves(Along::Transposed))
    causes.emplace_back("an input is transposed, which takes shuffles and scatters its reads");
  if (!step.is_product() &&
      kernel.cost() * step.elements > most_cost_for_a_byte * step.bytes_touched)
    causes.emplace_back("its arithmetic takes longer than moving its bytes");
  if (kernel.reduces() && !kernel.lead().is_divisible() && step.pattern.inner < 8 &&
      variant.schedule.family != "scan")
    causes.emplace_back("each step needs the last, and there are too few lines to fill a vector");
  if (kernel.scatters() &&
      (!variant.target.is_gpu() || variant.layout.grid.form == runtime::GridForm::Owners))
    causes.emplace_back("updates that may meet are applied in order, on few threads");
  if (kernel.loops())
    causes.emplace_back("a vector stays in the loop until its last element is done");
  if (reads_a_stored_value(step))
    causes.emplace_back("it reads an intermediate value that is too large for the cache");
  return causes;
}

}  // namespace

std::string slow_spots(const Executable& executable, const CallShapes& shapes) {
  const TensorList tensors(executable.function(), shapes);
  const OwnedPlan plan(executable.function(), tensors);
  const std::vector<const runtime::Step*> steps = plan.steps();
  const std::vector<Nest> nests = nests_of(plan, false);
  const double least_ns = least_part * guessed_ns(nests);
  std::map<std::string_view, std::vector<size_t>> stages;
  for (size_t i = 0; i < steps.size(); ++i)
    if (nests[i].ns >= least_ns && nests[i].size_class != runtime::Tiny)
      for (const std::string_view cause : causes_in(executable, *steps[i]))
        stages[cause].push_back(i + 1);

  std::string text;
  for (const auto& [cause, numbers] : stages)
    text +=
        str("  Slow in stage", numbers.size() > 1 ? "s " : " ", join(numbers), ": ", cause, ".\n");
  for (const runtime::Step* step = plan.plan().steps; step != nullptr; step = step->next)
    if (step->kind == runtime::StageKind::Test && step->count == nullptr)
      return text +
             "  Slow if it has many short iterations: the host waits for the device in each.\n";
  return text;
}

}  // namespace stride0
