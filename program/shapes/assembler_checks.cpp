// The part of Assembler that writes checks and learns from them. Whatever runs after a check may
// assume its condition, so after `a == b` one of the two registers stands for both.
#include "program/shapes/assembler.h"
#include "support/error.h"

namespace stride0 {
namespace {

/// The message with its values filled in; "?" stands for one that only a call would give.
std::string filled_in(Assembler& code, std::string message, const Registers& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string text =
        join(code.entries(values[i]).value_or(Registers{}), ", ", [&](Register entry) {
          const std::optional<int64_t> value = code.value_of(entry);
          return value ? str(*value) : "?";
        });
    const std::string mark = str("{", i, "}");
    for (size_t at = message.find(mark); at != std::string::npos; at = message.find(mark, at))
      message.replace(at, mark.size(), text);
  }
  return message;
}

}  // namespace

void Assembler::check(Register condition, const std::string& message, Registers values) {
  if (value_of(condition) == 1) return;
  const bool in_every_call = guard_ == always;
  if (in_every_call && value_of(condition) == 0) refuse(filled_in(*this, message, values));
  values.insert(values.begin(), condition);
  emit(Opcode::Check, values, std::ssize(program_.messages));
  program_.messages.push_back(message);
  if (in_every_call) learn_true(condition);
}

void Assembler::learn_true(Register condition) {
  const Instruction instruction = program_.instructions[condition];
  if (instruction.opcode == Opcode::Arithmetic) {
    const IntegerOp op = runtime::Arithmetic::unpack(instruction.attribute).op;
    const auto a = static_cast<Register>(instruction.operands.front());
    const auto b = static_cast<Register>(instruction.operands.back());
    if (op == IntegerOp::And) {
      learn_true(a);
      learn_true(b);
    } else if (op == IntegerOp::Equal && is_scalar(a) && is_scalar(b)) {
      learn_equal(a, b);
    }
  }
  const Register truth = scalar(1);
  if (!value_of(condition)) equal_to_[representative(condition)] = truth;
}

void Assembler::learn_equal(Register a, Register b) {
  Register kept = representative(a);
  Register replaced = representative(b);
  // Keeps a constant, which folds, or else the older one, which is ready wherever the other is.
  if (value_of(replaced) || (!value_of(kept) && replaced < kept)) std::swap(kept, replaced);
  // A guarded register may be skipped, so it cannot stand for another.
  if (program_.instructions[kept].guard == always) equal_to_[replaced] = kept;
}

Register Assembler::representative(Register scalar) {
  while (equal_to_[scalar] != scalar) {
    equal_to_[scalar] = equal_to_[equal_to_[scalar]];  // shortens the chain for the next time
    scalar = equal_to_[scalar];
  }
  return scalar;
}

}  // namespace stride0
