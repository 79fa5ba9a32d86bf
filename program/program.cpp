#include "program/program.h"

#include "graph/ir/kernel_key.h"
#include "program/fusion/fusion.h"
#include "program/fusion/positions.h"
#include "program/fusion/rolls.h"
#include "program/fusion/weights.h"
#include "program/loops/branches.h"
#include "program/loops/code_motion.h"
#include "program/loops/columns.h"
#include "program/loops/small_gathers.h"
#include "support/error.h"

namespace stride0 {

bool Program::has(runtime::StageKind kind) const {
  return std::ranges::count(stages, kind, &runtime::Stage::kind) > 0;
}

bool Program::has_loops() const {
  return std::ranges::count(stages, runtime::StageKind::Enter, &runtime::Stage::kind) > 0 ||
         std::ranges::any_of(kernels, &Kernel::loops);
}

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
  std::optional<Graph> changed;
  const auto now = [&]() -> const Graph& { return changed ? *changed : graph; };
  const auto has = [&](NodeKind kind) {
    return std::ranges::count(now().nodes, kind, &Node::kind) > 0;
  };
  if (!knobs.for_gpu) changed = with_positions_as_offsets(graph);
  if (std::optional<Graph> without_rolls = with_ghost_cells(now()))
    changed = std::move(without_rolls);
  if (!knobs.for_gpu && has(NodeKind::Repeat)) changed = with_columns_as_rows(now());
  if (!knobs.for_gpu &&
      std::ranges::count(graph.reductions, Reduction::Products, &Reduction::order) > 0)
    changed = with_weights_transposed(now());
  if (has(NodeKind::Repeat)) changed = with_code_moved(now());
  // A GPU's host would have to wait for each condition.
  if (!knobs.for_gpu && has(NodeKind::Side)) changed = with_one_side_of_branches(now());
  if (has(NodeKind::Repeat)) changed = with_small_gathers_as_look_ups(now());
  fuse(now(), knobs, program);
  program.gives_extents.resize(graph.signature.arguments.size());
  for (const Instruction& instruction : program.instructions)
    if (instruction.opcode == runtime::Opcode::ArgumentValues)
      program.gives_extents[instruction.attribute] = true;
  return program;
}

std::string program_key(const Program& program) {
  std::string text = program.signature.name;
  for (const auto* const types : {&program.signature.arguments, &program.signature.results})
    text +=
        str("(", join(*types, ",", [](const TensorType& type) { return to_string(type); }), ")");
  for (const runtime::Stage& stage : program.stages)
    if (runtime::has_a_kernel(stage.kind))
      text += str("\n", stage.reduced, "\n", kernel_key(program.kernels[stage.kernel]));
  return text;
}

}  // namespace stride0
