#include "program/assembler.h"

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "support/limits.h"

namespace stride0 {

Register Assembler::intern(Instruction instruction, int64_t length) {
  const auto next = static_cast<Register>(program_.instructions.size());
  if (instruction.opcode != Opcode::ScratchView && instruction.opcode != Opcode::Stage) {
    const Register guard = std::exchange(instruction.guard, always);
    if (const auto unguarded = written_.find(instruction); unguarded != written_.end())
      return unguarded->second;
    instruction.guard = guard;
    if (const auto [place, added] = written_.emplace(instruction, next); !added)
      return place->second;
  }
  program_.instructions.push_back(std::move(instruction));
  lengths_.push_back(length);
  equal_to_.push_back(next);
  return next;
}

Register Assembler::emit(Opcode opcode, const Registers& operands, int64_t attribute,
                         int64_t length) {
  return intern({opcode, guard_, {operands.begin(), operands.end()}, attribute}, length);
}

Register Assembler::constant(std::vector<int64_t> values) {
  const int64_t length = std::ssize(values);
  return intern({Opcode::Constant, always, std::move(values), 0}, length);
}

Register Assembler::both_guards(Register a, Register b) {
  if (a != always && value_of(a) == 1) a = always;
  if (b != always && value_of(b) == 1) b = always;
  if (a == always || a == b) return b;
  if (b == always) return a;
  // A skipped register is an empty list, which stays empty, and so false, through And.
  const Guarded unguarded(*this, always);
  return emit(Opcode::Arithmetic, {a, b}, runtime::Arithmetic{IntegerOp::And}.pack(), 1);
}

Register Assembler::representative(Register scalar) {
  while (equal_to_[scalar] != scalar) scalar = equal_to_[scalar] = equal_to_[equal_to_[scalar]];
  return scalar;
}

std::optional<int64_t> Assembler::value_of(Register scalar) {
  const Instruction& instruction = program_.instructions[representative(scalar)];
  if (instruction.opcode != Opcode::Constant || instruction.operands.size() != 1)
    return std::nullopt;
  return instruction.operands[0];
}

Register Assembler::list(const Registers& scalars) {
  if (scalars.size() == 1) return representative(scalars[0]);
  std::vector<int64_t> values;
  Registers operands = {scalar(1)};
  for (const Register entry : scalars) {
    operands.push_back(representative(entry));
    if (const auto value = value_of(entry)) values.push_back(*value);
  }
  return values.size() == scalars.size()
             ? constant(values)
             : emit(Opcode::Join, operands, /*of scalars*/ 1, std::ssize(scalars));
}

Registers Assembler::spread(Register list, int64_t count) {
  if (lengths_[list] == 1 && count == 1) return {representative(list)};
  const Instruction source = program_.instructions[list];
  const bool known = lengths_[list] >= count;
  // Reading a list of known length is safe wherever the list is.
  const Guarded guarded(*this, known ? source.guard : guard_);
  Registers scalars;
  for (int64_t i = 0; i < count; ++i) {
    if (known && source.opcode == Opcode::Constant) {
      scalars.push_back(scalar(source.operands[i]));
    } else if (known && source.opcode == Opcode::Join && source.attribute == 1) {
      scalars.push_back(representative(static_cast<Register>(source.operands[i + 1])));
    } else {
      scalars.push_back(representative(emit(Opcode::Element, {list}, i, 1)));
    }
  }
  return scalars;
}

std::optional<Registers> Assembler::entries(Register list) {
  if (lengths_[list] == unknown_length || lengths_[list] > limits::rank) return std::nullopt;
  return spread(list, lengths_[list]);
}

Register Assembler::simplest(Register source) {
  const Guarded guarded(*this, program_.instructions[source].guard);
  const auto scalars = entries(source);
  return scalars ? list(*scalars) : source;
}

std::optional<Register> Assembler::fold(runtime::Arithmetic op, const Registers& operands) {
  std::optional<int64_t> known[3] = {0, 0, 0};
  for (size_t i = 0; i < operands.size(); ++i) known[i] = value_of(operands[i]);
  const auto& [a, b, c] = known;
  if (a && b && c) return scalar(op(*a, *b, *c));
  const bool same = operands.front() == operands.back();
  switch (op.op) {
    case IntegerOp::Convert:
      if (op.bits == 64) return operands[0];
      break;
    case IntegerOp::Select:
      if (a || operands[1] == operands[2]) return operands[a == 0 ? 2 : 1];
      break;
    case IntegerOp::Equal:
    case IntegerOp::LessEqual:
      if (same) return scalar(1);
      break;
    case IntegerOp::Add:
      if (a == 0) return operands[1];
      [[fallthrough]];
    case IntegerOp::Subtract:
      if (b == 0) return operands[0];
      break;
    case IntegerOp::Multiply:
      if (a == 1) return operands[1];
      [[fallthrough]];
    case IntegerOp::Divide:
      if (b == 1) return operands[0];
      break;
    case IntegerOp::And:
    case IntegerOp::Or:
      // One known truth value either decides the result or drops out.
      if (op.bits == 1 && (a || b))
        return operands[((a ? a : b) == (op.op == IntegerOp::Or ? 1 : 0)) == a.has_value() ? 0 : 1];
      break;
    default: break;
  }
  return std::nullopt;
}

Register Assembler::arithmetic(runtime::Arithmetic op, Registers operands) {
  if (op.op == IntegerOp::Convert && op.bits == 64) return operands[0];
  int64_t length = 1;
  for (const Register operand : operands)
    if (lengths_[operand] != 1 && length != unknown_length) length = lengths_[operand];
  const bool uneven = std::ranges::any_of(
      operands, [&](Register r) { return lengths_[r] != 1 && lengths_[r] != length; });
  if (length == unknown_length || length > limits::rank || uneven)
    return emit(Opcode::Arithmetic, operands, op.pack(), length);
  if (length == 1) {
    for (Register& operand : operands) operand = representative(operand);
    const auto folded = fold(op, operands);
    return folded ? *folded : representative(emit(Opcode::Arithmetic, operands, op.pack(), 1));
  }
  std::vector<Registers> columns(length);
  for (const Register operand : operands) {
    const Registers scalars =
        lengths_[operand] == 1 ? Registers(length, operand) : spread(operand, length);
    for (int64_t i = 0; i < length; ++i) columns[i].push_back(scalars[i]);
  }
  Registers results;
  for (const Registers& column : columns) results.push_back(arithmetic(op, column));
  return list(results);
}

Register Assembler::length(Register list) {
  return lengths_[list] != unknown_length ? scalar(lengths_[list])
                                          : emit(Opcode::Length, {list}, 0, 1);
}

Register Assembler::count(Register shape) {
  const Instruction& source = program_.instructions[shape = simplest(shape)];
  if (source.opcode != Opcode::Constant) return representative(emit(Opcode::Count, {shape}, 0, 1));
  return scalar(runtime::count_elements(source.operands.data(), std::ssize(source.operands)));
}

Register Assembler::same_lists(Register a, Register b) {
  const auto first = entries(a);
  const auto second = entries(b);
  if (!first || !second) return a == b ? scalar(1) : emit(Opcode::SameLists, {a, b}, 0, 1);
  Register same = scalar(first->size() == second->size() ? 1 : 0);
  for (size_t i = 0; i < std::min(first->size(), second->size()); ++i)
    same = arithmetic({IntegerOp::And, 1},
                      {same, (*this)(IntegerOp::Equal, {(*first)[i], (*second)[i]})});
  return same;
}

std::optional<std::vector<std::pair<Register, Register>>> Assembler::align(Register a, Register b) {
  auto first = entries(a);
  auto second = entries(b);
  if (!first || !second) return std::nullopt;
  const size_t rank = std::max(first->size(), second->size());
  first->insert(first->begin(), rank - first->size(), scalar(1));
  second->insert(second->begin(), rank - second->size(), scalar(1));
  std::vector<std::pair<Register, Register>> pairs(rank);
  for (size_t axis = 0; axis < rank; ++axis) pairs[axis] = {(*first)[axis], (*second)[axis]};
  return pairs;
}

Register Assembler::broadcastable(Register a, Register b) {
  const auto pairs = align(a, b);
  if (!pairs) return emit(Opcode::Broadcastable, {a, b}, 0, 1);
  Register all = scalar(1);
  for (const auto& [x, y] : *pairs) {
    const Register either_is_one = arithmetic(
        {IntegerOp::Or, 1},
        {(*this)(IntegerOp::Equal, {x, scalar(1)}), (*this)(IntegerOp::Equal, {y, scalar(1)})});
    all = arithmetic(
        {IntegerOp::And, 1},
        {all, arithmetic({IntegerOp::Or, 1}, {(*this)(IntegerOp::Equal, {x, y}), either_is_one})});
  }
  return all;
}

Register Assembler::broadcast_shapes(Register a, Register b) {
  const auto pairs = align(a, b);
  if (!pairs) return emit(Opcode::BroadcastShapes, {a, b});
  Registers extents;
  for (auto [x, y] : *pairs) {
    if (value_of(y)) std::swap(x, y);
    extents.push_back(
        (*this)(IntegerOp::Select, {(*this)(IntegerOp::Equal, {x, scalar(1)}), y, x}));
  }
  return list(extents);
}

void Assembler::learn(Register condition) {
  const Instruction instruction = program_.instructions[condition];
  if (instruction.opcode == Opcode::Arithmetic) {
    const IntegerOp op = runtime::Arithmetic::unpack(instruction.attribute).op;
    auto a = static_cast<Register>(instruction.operands.front());
    auto b = static_cast<Register>(instruction.operands.back());
    if (op == IntegerOp::And) {
      learn(a);
      learn(b);
    } else if (op == IntegerOp::Equal && lengths_[a] == 1 && lengths_[b] == 1) {
      a = representative(a);
      b = representative(b);
      if (value_of(b) || (!value_of(a) && b < a)) std::swap(a, b);
      if (program_.instructions[a].guard == always) equal_to_[b] = a;
    }
  }
  const Register truth = scalar(1);
  if (!value_of(condition)) equal_to_[representative(condition)] = truth;
}

void Assembler::check(Register condition, const std::string& message, Registers values) {
  if (value_of(condition) == 1) return;
  if (value_of(condition) == 0 && guard_ == always) {
    std::string filled = message;
    for (size_t i = 0; i < values.size(); ++i) {
      const std::string text =
          join(entries(values[i]).value_or(Registers{}), ", ", [&](Register entry) {
            const auto value = value_of(entry);
            return value ? str(*value) : "?";
          });
      const std::string mark = str("{", i, "}");
      for (size_t at = filled.find(mark); at != std::string::npos; at = filled.find(mark, at))
        filled.replace(at, mark.size(), text);
    }
    refuse(filled);
  }
  values.insert(values.begin(), condition);
  emit(Opcode::Check, values, std::ssize(program_.messages));
  program_.messages.push_back(message);
  if (guard_ == always) learn(condition);
}

void Assembler::finish() {
  std::vector<Instruction> all = std::move(program_.instructions);
  const auto registers_of = [](Instruction& instruction) {
    return instruction.opcode == Opcode::Constant ? std::span<int64_t>{}
                                                  : std::span(instruction.operands);
  };
  std::vector<bool> needed(all.size());
  for (size_t i = all.size(); i-- > 0;) {
    const Opcode opcode = all[i].opcode;
    if (!needed[i] && opcode != Opcode::Check && opcode != Opcode::Stage &&
        opcode != Opcode::ResultView)
      continue;
    needed[i] = true;
    if (all[i].guard != always) needed[all[i].guard] = true;
    for (const int64_t operand : registers_of(all[i])) needed[operand] = true;
  }

  std::vector<int64_t> scratch_of(all.size(), -1);
  std::map<int64_t, int64_t> last_stage;
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    const Opcode opcode = all[i].opcode;
    if (opcode == Opcode::ScratchView) scratch_of[i] = i;
    if (opcode >= Opcode::Component && opcode <= Opcode::Gather)
      scratch_of[i] = scratch_of[all[i].operands[0]];
    if (opcode != Opcode::Stage) continue;
    for (const int64_t view : all[i].operands)
      if (scratch_of[view] >= 0) last_stage[scratch_of[view]] = i;
  }
  std::multimap<int64_t, int64_t> releases;
  for (const auto& [scratch, stage] : last_stage) releases.emplace(stage, scratch);

  std::vector<Instruction>& kept = program_.instructions = {};
  Registers renamed(all.size());
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    if (!needed[i]) continue;
    renamed[i] = static_cast<Register>(kept.size());
    if (all[i].guard != always) all[i].guard = renamed[all[i].guard];
    for (int64_t& operand : registers_of(all[i])) operand = renamed[operand];
    if (all[i].opcode == Opcode::ArgumentValues) program_.gives_extents[all[i].attribute] = true;
    kept.push_back(std::move(all[i]));
    for (auto [release, end] = releases.equal_range(i); release != end; ++release)
      kept.push_back({Opcode::Release, always, {renamed[release->second]}, 0});
  }
}

}  // namespace stride0
