#include "cli/explain.h"

#include <algorithm>
#include <iostream>
#include <set>
#include <utility>

#include "cli/inputs.h"
#include "generators/executable.h"
#include "runtime/group.h"
#include "support/error.h"

namespace stride0 {
namespace {

std::string types_in(const std::vector<TensorType>& types) {
  return str("(", join(types, ", ", [](const TensorType& type) { return to_string(type); }), ")");
}

void print_checks(const Program& program) {
  std::cout << "\nChecks at each call"
            << (program.messages.empty()
                    ? ": only the types, the ranks and the results' shapes\n"
                    : ", and what each says when it fails ({0} is a value):\n");
  for (const std::string& message : program.messages) {
    // JAX appends the whole signature to each of its messages.
    const std::string brief = message.substr(0, message.find(" Using the following polymorphic"));
    std::cout << "  " << brief << "\n";
  }
}

void print_kernel(const Build& build, int index) {
  const Kernel& kernel = build.program.kernels[index];
  std::cout << "\nKernel " << kernel_id(kernel) << ":\n";
  for (const std::string& line : split(kernel.text(), '\n'))
    if (!line.empty()) std::cout << "  " << line << "\n";
  std::cout << "  Likely patterns:\n";
  for (const LikelyPattern& likely : build.patterns)
    if (likely.kernel == index)
      std::cout << "    " << likely.pattern.text() << ": "
                << likely.pattern.in_words(kernel.inputs.size()) << " (as in "
                << to_string(likely.example) << ")\n";
  std::cout << "  Variants; a call takes the first that suits it:\n";
  for (const Variant& variant : build.variants[index])
    std::cout << "    " << variant.serves() << ": " << variant.schedule.text() << "\n";
}

/// Outermost first.
std::string extents_of(const runtime::Step& step) {
  const auto text = [](runtime::List extents) {
    while (extents.size() > 1 && extents.back() == 1) extents = extents.first(extents.size() - 1);
    return join(extents | std::views::reverse, "x");
  };
  const runtime::List all(step.extents, step.rank);
  if (step.fold.axes == 0) return text(all);
  return str(text(all.subspan(step.fold.axes)), ", ",
             step.kind == runtime::StageKind::Scan ? "scanning " : "reducing ",
             text(all.first(step.fold.axes)), " for each");
}

std::string_view steering_in_words(runtime::StageKind kind) {
  switch (kind) {
    case runtime::StageKind::Enter: return "A loop starts here.";
    case runtime::StageKind::Test: return "The loop ends unless that gave true.";
    case runtime::StageKind::Repeat: return "The loop goes back to its start.";
    default: return "The call is refused unless that gave true.";
  }
}

void print_call(const Executable& executable, const CallShapes& shapes) {
  const Build& build = executable.build();
  const TensorList tensors(executable.function(), shapes);
  const OwnedPlan plan(executable.function(), tensors.data(), runtime::Goal::Nests);
  const std::vector<const runtime::Step*> steps = plan.steps();
  std::cout << "\nFor " << to_string(shapes) << " the results are "
            << join(result_shapes(executable.function(), tensors), ", ",
                    [](const Shape& shape) { return to_string(shape); })
            << ", from " << counted(steps.size(), "loop nest") << " and "
            << plan.plan().scratch_bytes << " bytes of intermediate values.\n";
  const runtime::Group* group = nullptr;
  for (const runtime::Step* step = plan.plan().steps; step != nullptr; step = step->next) {
    if (runtime::steers(step->kind)) {
      std::cout << "  " << steering_in_words(step->kind) << "\n";
      continue;
    }
    if (std::exchange(group, step->group) != step->group && group != nullptr &&
        group->members.size() > 1)
      std::cout << "  The next " << group->members.size() << " run as a group, on "
                << counted(group->blocks, "block") << " in turn.\n";
    const Kernel& kernel = build.program.kernels[step->kernel_index];
    const Pattern pattern = Pattern::of(*step, build.device != Device::Cpu);
    const Variant& variant = executable.variant_for(*step);
    std::cout << "  Kernel " << kernel_id(kernel) << " over " << extents_of(*step)
              << ", size class '" << size_class_names[step->pattern.size_class] << "'\n"
              << "    pattern " << pattern.text() << ": " << pattern.in_words(kernel.inputs.size())
              << "\n"
              << "    " << (variant.is_tuned() ? "tuned" : "untuned") << " schedule '"
              << variant.schedule.text() << "': " << family_named(variant.schedule.family).purpose()
              << "\n";
  }
}

}  // namespace

void explain_command(const Arguments& arguments) {
  auto [imported, planned] = plan_single(arguments);
  const Executable executable(std::move(planned));
  const Build& build = executable.build();
  const std::vector<CallShapes>& calls = imported.calls;
  for (const CallShapes& shapes : calls)
    nests_of(executable.function(), shapes, false);  // a refusal comes before any output

  const Signature& signature = build.program.signature;
  std::cout << "@" << signature.name << types_in(signature.arguments) << " -> "
            << types_in(signature.results) << "\nTarget: " << build.variants[0][0].target.name
            << "\n";
  print_checks(build.program);
  std::set<int> kernels;
  for (const runtime::Stage& stage : build.program.stages)
    for (const int kernel : {stage.kernel, stage.reduced != 0 ? stage.combiner : -1})
      if (kernel >= 0 && !runtime::steers(stage.kind) && kernels.insert(kernel).second)
        print_kernel(build, kernel);
  for (int kernel = 0; kernel < std::ssize(build.program.kernels); ++kernel)
    if (build.program.kernels[kernel].chain) print_kernel(build, kernel);
  std::cout << "\nA pattern has two letters for each input and output. Along a row: 1 dense, 0 "
               "expands, 2 to 4 that stride, r reversed,\n"
               "t transposed, i interleaved, s any stride. From row to row: = repeats, p packed, x "
               "apart. * is anything.\n";
  for (const CallShapes& shapes : calls) print_call(executable, shapes);
}

}  // namespace stride0
