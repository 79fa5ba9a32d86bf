#include "program/shapes/assembler.h"

#include <algorithm>
#include <utility>

#include "program/shapes/folding.h"
#include "support/limits.h"

namespace stride0 {
namespace {

/// The attribute of a Join that makes one row of scalars, so that entry i is operand i + 1. The
/// runtime ignores it.
constexpr int64_t joins_scalars = 1;

}  // namespace

Register Assembler::intern(Instruction instruction, int64_t length) {
  const auto next = static_cast<Register>(program_.instructions.size());
  // These two stand for memory at one time, so no two are the same.
  if (instruction.opcode != Opcode::ScratchView && instruction.opcode != Opcode::Stored) {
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
  return emit_scalar(Opcode::Arithmetic, {a, b}, runtime::Arithmetic{IntegerOp::And}.pack());
}

std::optional<int64_t> Assembler::value_of(Register scalar) {
  const Instruction& instruction = program_.instructions[representative(scalar)];
  if (instruction.opcode != Opcode::Constant || instruction.operands.size() != 1)
    return std::nullopt;
  return instruction.operands[0];
}

Register Assembler::list(const Registers& scalars) {
  if (scalars.size() == 1) return representative(scalars[0]);
  const Register rows = scalar(1);
  Registers operands = {rows};
  std::vector<int64_t> constants;
  for (const Register entry : scalars) {
    operands.push_back(representative(entry));
    if (const std::optional<int64_t> value = value_of(entry)) constants.push_back(*value);
  }
  if (constants.size() == scalars.size()) return constant(constants);
  return emit(Opcode::Join, operands, joins_scalars, std::ssize(scalars));
}

Registers Assembler::spread(Register list, int64_t count) {
  if (is_scalar(list) && count == 1) return {representative(list)};
  const Instruction source = program_.instructions[list];
  const bool long_enough = lengths_[list] >= count;
  // Reading a list of known length is safe wherever the list is.
  const Guarded guarded(*this, long_enough ? source.guard : guard_);
  Registers scalars;
  for (int64_t i = 0; i < count; ++i) {
    if (long_enough && source.opcode == Opcode::Constant) {
      scalars.push_back(scalar(source.operands[i]));
    } else if (long_enough && source.opcode == Opcode::Join && source.attribute == joins_scalars) {
      scalars.push_back(representative(static_cast<Register>(source.operands[i + 1])));
    } else {
      scalars.push_back(representative(emit_scalar(Opcode::Element, {list}, i)));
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

Register Assembler::length(Register list) {
  return lengths_[list] != unknown_length ? scalar(lengths_[list])
                                          : emit_scalar(Opcode::Length, {list});
}

Register Assembler::arithmetic(runtime::Arithmetic op, Registers operands) {
  // Every register holds 64 bits already.
  if (op.op == IntegerOp::Convert && op.bits == 64) return operands[0];
  std::vector<int64_t> list_lengths;
  for (const Register operand : operands)
    if (!is_scalar(operand)) list_lengths.push_back(lengths_[operand]);
  if (list_lengths.empty()) return scalar_arithmetic(op, std::move(operands));
  if (std::ranges::count(list_lengths, unknown_length) > 0)
    return emit(Opcode::Arithmetic, operands, op.pack());
  const int64_t length = list_lengths.back();
  const bool all_equal = std::ranges::count(list_lengths, length) == std::ssize(list_lengths);
  if (length > limits::rank || !all_equal)
    return emit(Opcode::Arithmetic, operands, op.pack(), length);

  // Short lists are taken apart, so that each entry can fold.
  std::vector<Registers> operands_of_entry(length);
  for (const Register operand : operands) {
    const Registers scalars =
        is_scalar(operand) ? Registers(length, operand) : spread(operand, length);
    for (int64_t i = 0; i < length; ++i) operands_of_entry[i].push_back(scalars[i]);
  }
  Registers results;
  for (const Registers& own : operands_of_entry) results.push_back(arithmetic(op, own));
  return list(results);
}

Register Assembler::scalar_arithmetic(runtime::Arithmetic op, Registers operands) {
  std::vector<ScalarOperand> known;
  for (Register& operand : operands) {
    operand = representative(operand);
    known.push_back({operand, value_of(operand)});
  }
  if (const std::optional<int64_t> value = fold_to_constant(op, known)) return scalar(*value);
  if (const std::optional<Register> same = fold_to_operand(op, known)) return *same;
  // Sums with constants get one form, so that the extents of slices and pads meet again.
  if (op.bits == 64 && (op.op == IntegerOp::Add || op.op == IntegerOp::Subtract)) {
    const auto [a, more_a] = as_sum(operands[0]);
    const auto [b, more_b] = as_sum(operands[1]);
    const bool adds = op.op == IntegerOp::Add;
    const Register more = scalar(static_cast<int64_t>(adds ? more_a + more_b : more_a - more_b));
    if (!adds && a == b) return more;
    if (b == always || (adds && a == always)) {
      if (a == always && b == always) return more;
      operands = {b == always ? a : b, more};
      if (value_of(more) == 0) return operands[0];
      op = {IntegerOp::Add};
    }
  }
  return representative(emit_scalar(Opcode::Arithmetic, operands, op.pack()));
}

std::pair<Register, std::uint64_t> Assembler::as_sum(Register scalar) {
  if (const std::optional<int64_t> value = value_of(scalar)) return {always, *value};
  const Instruction& instruction = program_.instructions[representative(scalar)];
  if (instruction.opcode == Opcode::Arithmetic &&
      instruction.attribute == runtime::Arithmetic{IntegerOp::Add}.pack())
    if (const auto more = value_of(static_cast<Register>(instruction.operands[1]))) {
      const auto [base, rest] = as_sum(static_cast<Register>(instruction.operands[0]));
      return {base, rest + *more};
    }
  return {representative(scalar), 0};
}

std::optional<int64_t> Assembler::difference(Register a, Register b) {
  const auto [base, more_a] = as_sum(a);
  const auto [other, more_b] = as_sum(b);
  return base == other ? std::optional(static_cast<int64_t>(more_a - more_b)) : std::nullopt;
}

std::optional<Register> Assembler::shape_of_view(Register view) {
  const Registers operands = operands_of(view);
  switch (opcode_of(view)) {
    case Opcode::ArgumentView: {
      const auto shape =
          written_.find({Opcode::ArgumentShape, always, {}, program_.instructions[view].attribute});
      return shape != written_.end() ? std::optional(shape->second) : std::nullopt;
    }
    case Opcode::ResultView:
    case Opcode::ScratchView:
    case Opcode::ConstantView: return operands[0];
    case Opcode::ListView:
    case Opcode::Broadcast:
    case Opcode::Reshape: return operands[1];
    case Opcode::Slice: return operands[2];
    case Opcode::Component:
    case Opcode::Plain:
    case Opcode::Stored: return shape_of_view(operands[0]);
    default: return std::nullopt;
  }
}

Register Assembler::memory_of(Register view) const {
  while (const std::optional<Register> behind = view_behind(view)) view = *behind;
  return view;
}

void Assembler::forget_views_from(Register first) {
  std::erase_if(written_, [&](const auto& entry) {
    return entry.second >= first && view_behind(entry.second);
  });
}

void Assembler::forget_gathers() {
  std::erase_if(written_, [](const auto& entry) { return entry.first.opcode == Opcode::Gather; });
}

std::optional<Register> Assembler::view_behind(Register view) const {
  const Instruction& instruction = program_.instructions[view];
  switch (instruction.opcode) {
    case Opcode::Component:
    case Opcode::Broadcast:
    case Opcode::Reshape:
    case Opcode::Slice:
    case Opcode::Gather:
    case Opcode::Windows:
    case Opcode::Plain:
    case Opcode::Table:
    case Opcode::Stored: return static_cast<Register>(instruction.operands[0]);
    default: return std::nullopt;
  }
}

}  // namespace stride0
