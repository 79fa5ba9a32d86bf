#include "program/shapes/folding.h"

namespace stride0 {
namespace {

using runtime::IntegerOp;

/// False decides an And, and true an Or. The other truth value leaves it to the other operand.
std::optional<Register> fold_truth(int64_t deciding, const ScalarOperand& a,
                                   const ScalarOperand& b) {
  if (a.value) return a.value == deciding ? a.source : b.source;
  if (b.value) return b.value == deciding ? b.source : a.source;
  return std::nullopt;
}

std::optional<Register> fold_select(const ScalarOperand& condition, Register if_true,
                                    Register if_false) {
  if (condition.value) return condition.value == 0 ? if_false : if_true;
  if (if_true == if_false) return if_true;
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> fold_to_constant(runtime::Arithmetic op,
                                        std::span<const ScalarOperand> operands) {
  const bool holds_for_equals = op.op == IntegerOp::Equal || op.op == IntegerOp::LessEqual;
  if (holds_for_equals && operands[0].source == operands[1].source) return 1;
  int64_t values[3] = {};
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].value) return std::nullopt;
    values[i] = *operands[i].value;
  }
  return op(values[0], values[1], values[2]);
}

std::optional<Register> fold_to_operand(runtime::Arithmetic op,
                                        std::span<const ScalarOperand> operands) {
  const ScalarOperand& a = operands.front();
  const ScalarOperand& b = operands.back();
  switch (op.op) {
    case IntegerOp::Add:
      if (a.value == 0) return b.source;
      if (b.value == 0) return a.source;
      break;
    case IntegerOp::Subtract:
      if (b.value == 0) return a.source;
      break;
    case IntegerOp::Multiply:
      if (a.value == 1 || b.value == 0) return b.source;
      if (b.value == 1 || a.value == 0) return a.source;
      break;
    case IntegerOp::Divide:
      if (b.value == 1) return a.source;
      break;
    case IntegerOp::And:
      if (op.bits == 1) return fold_truth(0, a, b);
      break;
    case IntegerOp::Or:
      if (op.bits == 1) return fold_truth(1, a, b);
      break;
    case IntegerOp::Select: return fold_select(operands[0], operands[1].source, operands[2].source);
    default: break;
  }
  return std::nullopt;
}

}  // namespace stride0
