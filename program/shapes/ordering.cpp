#include "program/shapes/ordering.h"

#include <algorithm>
#include <utility>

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

bool checks(Opcode opcode) { return opcode == Opcode::Check || opcode == Opcode::ResultView; }

}  // namespace

void order_instructions(Program& program, const std::vector<Register>& defined_before) {
  std::vector<Instruction> all = std::exchange(program.instructions, {});
  const auto count = static_cast<Register>(all.size());
  std::vector<bool> needed(count);
  for (Register i = count; i-- > 0;) {
    if (checks(all[i].opcode) || all[i].opcode == Opcode::Stage) needed[i] = true;
    if (needed[i]) for_each_register(program, all[i], [&](auto read) { needed[read] = true; });
  }

  std::vector<Register> renamed(count);
  const auto put = [&](Register last) {
    if (!needed[last]) return;
    needed[last] = false;
    std::vector<Register> due = {last};
    for (size_t next = 0; next < due.size(); ++next)
      for_each_register(program, all[due[next]], [&](auto read) {
        if (needed[read]) due.push_back(static_cast<Register>(read));
        needed[read] = false;
      });
    std::ranges::sort(due);
    for (const Register i : due) {
      renamed[i] = static_cast<Register>(program.instructions.size());
      for_each_register(program, all[i], [&](auto& read) { read = renamed[read]; });
      program.instructions.push_back(all[i]);
    }
  };
  for (Register i = 0; i < count; ++i)
    if (checks(all[i].opcode)) put(i);
  for (Register i = 0, done = 0; i < count; ++i) {
    if (all[i].opcode != Opcode::Stage) continue;
    for (; done < defined_before[all[i].attribute]; ++done) put(done);
    put(i);
  }
}

}  // namespace stride0
