#include <algorithm>
#include <iostream>

#include "cli/inputs.h"
#include "generators/library.h"
#include "support/error.h"

namespace stride0 {

void compile_command(const Arguments& arguments) {
  BuildOptions options = build_options(arguments);
  const std::string name =
      c_identifier(arguments.name.empty() ? stem_of(arguments.modules[0]) : arguments.name);
  if (!arguments.name.empty() && name != arguments.name)
    throw UsageError(
        str("--name '", arguments.name, "' is not a C identifier; '", name, "' would be"));

  std::vector<LibraryFunction> functions;
  for (const auto& [file, label, graph, calls] : import_functions(arguments, true)) {
    Program program = lower(graph);
    // Without its folder, so that the library is the same wherever it is built.
    for (std::string& message : program.messages)
      if (message.starts_with(file)) message.replace(0, file.size(), Path(file).filename());
    options.shapes = calls;
    const bool takes_stem = graph.signature.name == "main" && arguments.modules.size() > 1;
    functions.push_back({c_identifier(takes_stem ? label : graph.signature.name),
                         plan_build(std::move(program), options)});
  }
  print_notes(options);
  if (arguments.header_only) return write_headers(name, functions, arguments.output);
  write_library(name, functions, options.targets[0], arguments.output);
  for (const auto& [function, build] : functions) {
    size_t variants = 0;
    size_t tuned = 0;
    for (const std::vector<Variant>& own : build.variants) {
      variants += own.size();
      tuned += std::ranges::count_if(
          own, [](const Variant& variant) { return variant.size_class >= 0; });
    }
    std::cout << name << "_" << function << ": " << counted(variants, "variant") << ", " << tuned
              << " of them tuned\n";
  }
}

}  // namespace stride0
