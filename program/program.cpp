#include "program/program.h"

#include "program/fusion/fusion.h"
#include "support/error.h"

namespace stride0 {
namespace {

using runtime::Opcode;

/// Lets `visit` see, and change, each register that an instruction reads.
template <typename Visit>
void for_each_register(Program& program, Instruction& instruction, Visit visit) {
  if (instruction.guard != always) visit(instruction.guard);
  if (instruction.opcode == Opcode::Constant) return;
  for (int64_t& operand : instruction.operands) visit(operand);
  if (instruction.opcode != Opcode::Stage) return;
  runtime::Stage& stage = program.stages[instruction.attribute];
  visit(stage.domain);
  for (Register& view : std::span(stage.reads).first(stage.read_count)) visit(view);
  for (Register& view : std::span(stage.writes).first(stage.write_count)) visit(view);
}

bool has_an_effect(Opcode opcode) {
  return opcode == Opcode::Check || opcode == Opcode::Stage || opcode == Opcode::ResultView;
}

void drop_unneeded_instructions(Program& program) {
  std::vector<Instruction> all = std::move(program.instructions);
  std::vector<bool> needed(all.size());
  for (size_t i = all.size(); i-- > 0;) {
    if (has_an_effect(all[i].opcode)) needed[i] = true;
    if (needed[i]) for_each_register(program, all[i], [&](auto read) { needed[read] = true; });
  }
  program.instructions.clear();
  std::vector<Register> renamed(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    if (!needed[i]) continue;
    renamed[i] = static_cast<Register>(program.instructions.size());
    for_each_register(program, all[i], [&](auto& read) { read = renamed[read]; });
    program.instructions.push_back(std::move(all[i]));
  }
}

}  // namespace

Program lower(const Graph& graph, FusionKnobs knobs) {
  Program program;
  program.signature = graph.signature;
  program.location = graph.locations.front();
  const size_t parameters = graph.signature.arguments.size() + graph.signature.results.size();
  if (parameters > runtime::max_parameters)
    refuse(
        program.location.say(str("it has ", parameters, " arguments and results, and the limit is ",
                                 runtime::max_parameters)));
  fuse(graph, knobs, program);
  drop_unneeded_instructions(program);
  program.gives_extents.resize(graph.signature.arguments.size());
  for (const Instruction& instruction : program.instructions)
    if (instruction.opcode == Opcode::ArgumentValues)
      program.gives_extents[instruction.attribute] = true;
  return program;
}

std::string outline_of(const Program& program) {
  std::string text = program.signature.name;
  for (const auto* const types : {&program.signature.arguments, &program.signature.results})
    text +=
        str("(", join(*types, ",", [](const TensorType& type) { return to_string(type); }), ")");
  for (const runtime::Stage& stage : program.stages)
    if (stage.kernel >= 0 && !runtime::steers(stage.kind))
      text += str("\n", stage.reduced, "\n", program.kernels[stage.kernel].text());
  return text;
}

}  // namespace stride0
