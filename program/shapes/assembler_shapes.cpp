// The part of Assembler that compares and broadcasts shapes. Where ranks are known it works extent
// by extent, so that constants fold and checks teach equalities. Otherwise one instruction does it.
#include <algorithm>

#include "program/shapes/assembler.h"

namespace stride0 {
namespace {

Register equal(Assembler& code, Register a, Register b) { return code(IntegerOp::Equal, {a, b}); }
Register is_one(Assembler& code, Register a) { return equal(code, a, code.scalar(1)); }
Register both(Assembler& code, Register a, Register b) {
  return code.arithmetic({IntegerOp::And, 1}, {a, b});
}
Register either(Assembler& code, Register a, Register b) {
  return code.arithmetic({IntegerOp::Or, 1}, {a, b});
}

/// Two shapes' extents axis by axis, with ones before the shorter. None if a rank is unknown.
std::optional<std::vector<std::pair<Register, Register>>> paired_extents(Assembler& code,
                                                                         Register a, Register b) {
  std::optional<Registers> first = code.entries(a);
  std::optional<Registers> second = code.entries(b);
  if (!first || !second) return std::nullopt;
  const size_t rank = std::max(first->size(), second->size());
  first->insert(first->begin(), rank - first->size(), code.scalar(1));
  second->insert(second->begin(), rank - second->size(), code.scalar(1));
  std::vector<std::pair<Register, Register>> pairs(rank);
  for (size_t axis = 0; axis < rank; ++axis) pairs[axis] = {(*first)[axis], (*second)[axis]};
  return pairs;
}

}  // namespace

Register Assembler::count(Register shape) {
  const Register simple = simplest(shape);
  const Instruction& source = program_.instructions[simple];
  if (source.opcode != Opcode::Constant)
    return representative(emit_scalar(Opcode::Count, {simple}));
  return scalar(runtime::count_elements(source.operands.data(), std::ssize(source.operands)));
}

Register Assembler::same_lists(Register a, Register b) {
  const std::optional<Registers> first = entries(a);
  const std::optional<Registers> second = entries(b);
  if (!first || !second) return a == b ? scalar(1) : emit_scalar(Opcode::SameLists, {a, b});
  Register same = scalar(first->size() == second->size() ? 1 : 0);
  for (size_t i = 0; i < std::min(first->size(), second->size()); ++i)
    same = both(*this, same, equal(*this, (*first)[i], (*second)[i]));
  return same;
}

Register Assembler::broadcastable(Register a, Register b) {
  const auto pairs = paired_extents(*this, a, b);
  if (!pairs) return emit_scalar(Opcode::Broadcastable, {a, b});
  Register all = scalar(1);
  for (const auto& [x, y] : *pairs) {
    const Register x_expands = is_one(*this, x);
    const Register y_expands = is_one(*this, y);
    const Register one_expands = either(*this, x_expands, y_expands);
    all = both(*this, all, either(*this, equal(*this, x, y), one_expands));
  }
  return all;
}

Register Assembler::broadcast_shapes(Register a, Register b) {
  const auto pairs = paired_extents(*this, a, b);
  if (!pairs) return emit(Opcode::BroadcastShapes, {a, b});
  Registers extents;
  for (auto [tested, other] : *pairs) {
    // Testing a constant folds the choice away.
    if (value_of(other)) std::swap(tested, other);
    extents.push_back((*this)(IntegerOp::Select, {is_one(*this, tested), other, tested}));
  }
  return list(extents);
}

}  // namespace stride0
