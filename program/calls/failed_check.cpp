#include "program/calls/failed_check.h"

#include <algorithm>
#include <set>

#include "runtime/integers.h"

namespace stride0 {
namespace {

using runtime::Arithmetic;
using runtime::IntegerOp;
using runtime::Opcode;

constexpr size_t most_formula_steps = 128;
constexpr int64_t longest_raise = 1 << 15;

/// The last free unknown of a shape, such that the shape has `count` elements.
std::optional<Binding> match_count(const FailedCheck& check, Register shape, int64_t count,
                                   const Bindings& bindings) {
  const Instruction& list = check.program.instructions[shape];
  std::vector<int64_t> extents = {shape};
  if (list.opcode == Opcode::Join) extents.assign(list.operands.begin() + 1, list.operands.end());
  std::optional<Binding> last;
  for (const int64_t extent : extents) {
    const int64_t value = check.values[extent].value_or(0);
    if (value <= 0) return std::nullopt;
    const std::optional<Unknown> unknown = check.unknowns.held_by(static_cast<Register>(extent));
    if (unknown && !bindings.contains(*unknown) && (!last || *unknown > last->unknown))
      last = Binding{*unknown, value};
  }
  if (!last) return std::nullopt;
  int64_t others = 1;
  for (const int64_t extent : extents) others *= check.values[extent].value();
  others /= last->value;
  return count % others == 0 ? std::optional(Binding{last->unknown, count / others}) : std::nullopt;
}

/// Of two shapes that must have equally many elements. A later unknown follows the earlier ones.
std::optional<Binding> match_counts(const FailedCheck& check, Register left, Register right,
                                    const Bindings& bindings) {
  std::optional<Binding> last;
  for (const auto& [side, other_side] : {std::pair{right, left}, {left, right}}) {
    const Instruction& count = check.program.instructions[side];
    if (count.opcode != Opcode::Count || check.values[side] <= 0) continue;
    const std::optional<Binding> binding =
        match_count(check, static_cast<Register>(count.operands[0]),
                    check.values[other_side].value(), bindings);
    if (binding && (!last || binding->unknown > last->unknown)) last = binding;
  }
  return last;
}

/// Looks through And and Or for a comparison that is false and can be matched.
std::optional<Binding> match_within(const FailedCheck& check, Register condition,
                                    const Bindings& bindings) {
  const Instruction& instruction = check.program.instructions[condition];
  const bool is_false = check.values[condition] == 0;
  if (instruction.opcode != Opcode::Arithmetic || !is_false) return std::nullopt;
  const auto left = static_cast<Register>(instruction.operands.front());
  const auto right = static_cast<Register>(instruction.operands.back());
  const IntegerOp op = Arithmetic::unpack(instruction.attribute).op;
  if (op == IntegerOp::And || op == IntegerOp::Or) {
    const std::optional<Binding> binding = match_within(check, left, bindings);
    return binding ? binding : match_within(check, right, bindings);
  }
  if (op != IntegerOp::Equal && op != IntegerOp::LessEqual) return std::nullopt;
  for (const auto& [side, other_side] : {std::pair{right, left}, {left, right}}) {
    const std::optional<Unknown> unknown = check.unknowns.held_by(side);
    if (unknown && !bindings.contains(*unknown))
      return Binding{*unknown, check.values[other_side].value()};
  }
  return op == IntegerOp::Equal ? match_counts(check, left, right, bindings) : std::nullopt;
}

/// The scalar arithmetic behind a condition, which can be worked out again for other inputs.
struct Formula {
  std::set<Register> steps;  // so each comes after its operands
  std::set<Register> inputs;
  std::map<Register, int64_t> values;  // of both
};

/// None if it is long, or involves a list.
std::optional<Formula> formula_of(const FailedCheck& check) {
  Formula formula;
  std::vector<Register> pending = {check.condition};
  while (!pending.empty()) {
    const Register next = pending.back();
    pending.pop_back();
    if (!check.values[next] || formula.steps.size() > most_formula_steps) return std::nullopt;
    if (!formula.values.emplace(next, *check.values[next]).second) continue;
    const Instruction& instruction = check.program.instructions[next];
    if (instruction.opcode == Opcode::Arithmetic) {
      formula.steps.insert(next);
      pending.insert(pending.end(), instruction.operands.begin(), instruction.operands.end());
    } else {
      formula.inputs.insert(next);
    }
  }
  return formula;
}

void recompute(Formula& formula, const Program& program) {
  for (const Register step : formula.steps) {
    const Instruction& instruction = program.instructions[step];
    int64_t operands[3] = {};
    for (size_t i = 0; i < instruction.operands.size(); ++i)
      operands[i] = formula.values[instruction.operands[i]];
    formula.values[step] =
        Arithmetic::unpack(instruction.attribute)(operands[0], operands[1], operands[2]);
  }
}

/// A solution is usually about as far away as the formula's constants are large.
int64_t raise_worth_trying(const Formula& formula, const Unknowns& unknowns) {
  int64_t constants = 0;
  for (const Register input : formula.inputs)
    if (!unknowns.held_by(input))
      constants += std::abs(std::clamp(formula.values.at(input), -longest_raise, longest_raise));
  return std::min(2 * constants, longest_raise);
}

/// The next larger value of one input for which the condition holds.
std::optional<int64_t> next_solution(const FailedCheck& check, Formula formula, Register input) {
  const int64_t tries = raise_worth_trying(formula, check.unknowns);
  int64_t& value = formula.values[input];
  for (int64_t i = 0; i < tries && value < INT32_MAX; ++i) {
    ++value;
    recompute(formula, check.program);
    if (formula.values[check.condition] != 0) return value;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Binding> binding_by_matching(const FailedCheck& check, const Bindings& bindings) {
  return match_within(check, check.condition, bindings);
}

std::optional<Binding> binding_by_raising(const FailedCheck& check, const Bindings& bindings) {
  const std::optional<Formula> formula = formula_of(check);
  if (!formula) return std::nullopt;
  std::map<Unknown, Register> free_inputs;
  for (const Register input : formula->inputs) {
    const std::optional<Unknown> unknown = check.unknowns.held_by(input);
    if (unknown && !bindings.contains(*unknown)) free_inputs.emplace(*unknown, input);
  }
  for (const auto& [unknown, input] : free_inputs)
    if (const std::optional<int64_t> value = next_solution(check, *formula, input))
      return Binding{unknown, *value};
  return std::nullopt;
}

}  // namespace stride0
