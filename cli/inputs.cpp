#include "cli/inputs.h"

#include <algorithm>
#include <iostream>

#include "autotune/problems/trial_calls.h"
#include "cli/recorded.h"
#include "graph/builder/multiply_adds.h"
#include "importer/module.h"
#include "support/error.h"

namespace stride0 {

std::string stem_of(const std::string& module) {
  return module == "-" ? "kernels" : Path(module).stem().string();
}

std::vector<Imported> import_functions(const Arguments& arguments, bool all) {
  std::vector<Imported> functions;
  for (const std::string& file : arguments.modules) {
    const Module module = Module::read(file);
    const std::vector<std::string> names = all && arguments.function.empty()
                                               ? module.public_functions()
                                               : std::vector{arguments.function};
    for (const std::string& name : names)
      functions.push_back(
          {file, name == "main" || names.size() == 1 ? stem_of(file) : name, module.import(name)});
  }
  if (arguments.fuses_multiply_adds)
    for (Imported& function : functions) function.graph = with_fused_multiply_adds(function.graph);
  for (const std::string& text : arguments.shapes) {
    const size_t colon = text.rfind(':');
    const CallShapes shapes = parse_shapes(text.substr(colon + 1));
    const auto takes = [&](const Imported& function) {
      const std::string name = text.substr(0, colon);
      return colon == std::string::npos || name == stem_of(function.file) ||
             name == function.graph.signature.name;
    };
    if (std::ranges::none_of(functions, takes))
      throw UsageError(str("--shapes ", text, ": the name before the colon must be one of ",
                           join(functions, ", ", [](const Imported& f) { return f.label; })));
    // JAX leaves some helpers public. A call that fits no function is refused later, with the
    // cause.
    const auto fits = [&](const Imported& function) {
      return takes(function) && std::ranges::count(shapes, false, &ArgumentShape::is_result) ==
                                    std::ssize(function.graph.signature.arguments);
    };
    const bool fits_any = std::ranges::any_of(functions, fits);
    for (Imported& function : functions)
      if (fits_any ? fits(function) : takes(function)) function.calls.push_back(shapes);
  }
  if (!arguments.calls.empty()) hand_out_recorded_calls(arguments.calls, functions);
  return functions;
}

BuildOptions build_options(const Arguments& arguments) {
  BuildOptions options{Target::parse_list(arguments.target)};
  if (!arguments.database.empty())
    options.winners =
        Winners(Database::read(arguments.database, true), options.targets, arguments.processor);
  options.most_variants = arguments.variants;
  options.schedule = arguments.schedule;
  if (!options.schedule.empty()) {
    Schedule schedule;
    schedule.update(options.schedule);
    if (schedule.family.empty())
      throw UsageError(str("--schedule '", options.schedule,
                           "' must start with a family, as in 'rows form=clamp'"));
    family_named(schedule.family);
  }
  return options;
}

void print_notes(const BuildOptions& options) {
  for (const std::string& note : options.winners.notes) std::cerr << note << "\n";
  if (!options.schedule.empty() && !options.schedule_suited)
    std::cerr << "warning: the schedule '" << options.schedule
              << "' suits no pattern here, and is not used\n";
}

std::pair<Imported, Build> plan_single(const Arguments& arguments) {
  BuildOptions options = build_options(arguments);
  Imported function = std::move(import_functions(arguments, false)[0]);
  // A forced schedule is for the calls in hand, likely or not.
  if (!options.schedule.empty()) options.shapes = function.calls;
  Program program = lower_as_tuned(function.graph, options);
  std::ranges::copy(calls_to_build_for(program, function.recorded, options.targets[0]),
                    std::back_inserter(options.shapes));
  Build build = plan_build(std::move(program), options);
  print_notes(options);
  return {std::move(function), std::move(build)};
}

}  // namespace stride0
