#include "cli/explain.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <set>
#include <utility>

#include "autotune/problems/trial_calls.h"
#include "cli/inputs.h"
#include "cli/slow_spots.h"
#include "cli/stage_table.h"
#include "generators/executable.h"
#include "graph/ir/kernel_words.h"
#include "runtime/plan/region.h"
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
  for (const std::string& line : listing_of(kernel)) std::cout << "  " << line << "\n";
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

std::string_view control_flow_in_words(runtime::StageKind kind) {
  switch (kind) {
    case runtime::StageKind::Enter: return "A loop starts here.";
    case runtime::StageKind::Test: return "The loop ends unless that gave true.";
    case runtime::StageKind::Repeat: return "Its stages end here.";
    case runtime::StageKind::Routine: return "A routine runs it, and its small stages.";
    case runtime::StageKind::Segment: return "The routine leaves these to the runtime:";
    case runtime::StageKind::Swap: return "A state and its next value exchange their memory.";
    default: return "The call is refused unless that gave true.";
  }
}

void print_call(const Executable& executable, const CallShapes& shapes) {
  const Build& build = executable.build();
  const TensorList tensors(executable.function(), shapes);
  const OwnedPlan plan(executable.function(), tensors);
  const std::vector<const runtime::Step*> steps = plan.steps();
  std::cout << "\nFor " << to_string(shapes) << " the results are "
            << join(result_shapes(executable.function(), tensors), ", ",
                    [](const Shape& shape) { return to_string(shape); })
            << ", from " << counted(steps.size(), "loop nest") << " and "
            << plan.plan().scratch_bytes << " bytes of intermediate values.\n";
  const runtime::Region* region = nullptr;
  for (const runtime::Step* step = plan.plan().steps; step != nullptr; step = step->next) {
    if (step->kind == runtime::StageKind::Bind) continue;
    if (runtime::is_control_flow(step->kind)) {
      std::cout << "  "
                << (step->kind == runtime::StageKind::Test && step->count != nullptr
                        ? str("It runs ", counted(step->count->iterations, "time"), ".")
                        : str(control_flow_in_words(step->kind)))
                << "\n";
      continue;
    }
    if (std::exchange(region, step->region) != step->region && region != nullptr &&
        region->members.size() > 1)
      std::cout << "  The next " << region->members.size() << " run as a region, on "
                << counted(region->blocks, "block") << " in turn.\n";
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

void print_program(const Build& build) {
  print_checks(build.program);
  std::set<int> kernels;
  for (const runtime::Stage& stage : build.program.stages)
    for (const int kernel : {stage.kernel, stage.reduced != 0 ? stage.combiner : -1})
      if (kernel >= 0 && runtime::has_a_kernel(stage.kind) && kernels.insert(kernel).second)
        print_kernel(build, kernel);
  std::cout << "\nA pattern has two letters for each input and output. Along a row: 1 dense, 0 "
               "expands, 2 to 4 that stride, r reversed,\n"
               "t transposed, i interleaved, s any stride. From row to row: = repeats, p packed, x "
               "apart. * is anything.\n";
}

/// Each with a remark on where it comes from.
std::vector<std::pair<CallShapes, std::string>> calls_to_show(const Imported& imported,
                                                              const Executable& executable) {
  constexpr size_t most_recorded = 3;
  std::vector<std::pair<CallShapes, std::string>> calls;
  const auto ns_of = [&](const CallShapes& shapes) {
    return guessed_ns(nests_of(executable.function(), shapes, false));
  };
  for (const CallShapes& shapes : imported.calls) {
    ns_of(shapes);  // a refusal comes before any output
    calls.emplace_back(shapes, "");
  }
  double total = 0;
  for (const RecordedCall& call : imported.recorded) total += call.count * ns_of(call.shapes);
  for (const RecordedCall& call :
       std::span(imported.recorded).first(std::min(imported.recorded.size(), most_recorded)))
    calls.emplace_back(
        call.shapes, str(" (", counted(static_cast<std::uint64_t>(call.count), "call"), ", about ",
                         std::round(100 * call.count * ns_of(call.shapes) / std::max(total, 1.0)),
                         "% of the time)"));
  return calls;
}

}  // namespace

void explain_command(const Arguments& arguments) {
  auto [imported, planned] = plan_single(arguments);
  const Executable executable(std::move(planned));
  const Build& build = executable.build();
  auto calls = calls_to_show(imported, executable);
  if (calls.empty() && !arguments.detail)
    if (const std::vector<CallShapes> made_up = likeliest_calls(build); !made_up.empty())
      calls.emplace_back(made_up[0], " (made up; give yours with --shapes or --calls)");

  const Signature& signature = build.program.signature;
  std::cout << "@" << signature.name << types_in(signature.arguments) << " -> "
            << types_in(signature.results) << "\nTarget: " << build.variants[0][0].target.name
            << "\n";
  if (arguments.detail) print_program(build);
  // With a database, the question is which schedule each nest gets.
  const bool by_nest = arguments.detail || (!arguments.database.empty() && !imported.calls.empty());
  for (const auto& [shapes, remark] : calls) {
    if (by_nest) print_call(executable, shapes);
    if (!by_nest)
      std::cout << "\nFor " << to_string(shapes) << remark << ":\n"
                << stage_table(executable, shapes);
    std::cout << slow_spots(executable, shapes);
  }
  if (calls.empty() && !arguments.detail)
    std::cout << "\nNo call that runs a kernel could be made up; give one with --shapes.\n";
  for (const std::string& note : imported.graph.notes) std::cout << note << "\n";
  if (!arguments.detail)
    std::cout << "\n--detail shows every check, kernel, pattern and variant.\n";
}

}  // namespace stride0
