#include "program/program.h"

#include "program/fusion/fusion.h"
#include "program/fusion/rolls.h"
#include "support/error.h"

namespace stride0 {

Program lower(const Graph& graph, FusionKnobs knobs) {
  Program program;
  program.signature = graph.signature;
  program.knobs = knobs;
  program.location = graph.locations.front();
  const size_t parameters = graph.signature.arguments.size() + graph.signature.results.size();
  if (parameters > runtime::max_parameters)
    refuse(
        program.location.say(str("it has ", parameters, " arguments and results, and the limit is ",
                                 runtime::max_parameters)));
  const std::optional<Graph> without_rolls = with_ghost_cells(graph);
  fuse(without_rolls ? *without_rolls : graph, knobs, program);
  program.gives_extents.resize(graph.signature.arguments.size());
  for (const Instruction& instruction : program.instructions)
    if (instruction.opcode == runtime::Opcode::ArgumentValues)
      program.gives_extents[instruction.attribute] = true;
  return program;
}

std::string outline_of(const Program& program) {
  std::string text = program.signature.name;
  for (const auto* const types : {&program.signature.arguments, &program.signature.results})
    text +=
        str("(", join(*types, ",", [](const TensorType& type) { return to_string(type); }), ")");
  for (const runtime::Stage& stage : program.stages)
    if (stage.kernel >= 0 && !runtime::is_control_flow(stage.kind))
      text += str("\n", stage.reduced, "\n", program.kernels[stage.kernel].text());
  return text;
}

}  // namespace stride0
