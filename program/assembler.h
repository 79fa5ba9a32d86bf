// Writes a shape program, folding constants, merging common subexpressions, and using the
// equalities that its own checks establish.
#pragma once

#include <map>

#include "program/program.h"
#include "runtime/integers.h"

namespace stride0 {

using Registers = std::vector<Register>;
using runtime::IntegerOp;
using runtime::Opcode;

class Assembler {
 public:
  explicit Assembler(Program& program) : program_(program) {}

  /// Instructions written during its life run only when `guard` is true.
  class Guarded {
   public:
    Guarded(Assembler& assembler, Register guard)
        : assembler_(assembler), outer_(assembler.guard_) {
      assembler.guard_ = guard;
    }
    ~Guarded() { assembler_.guard_ = outer_; }
    Guarded(const Guarded&) = delete;
    Guarded& operator=(const Guarded&) = delete;

   private:
    Assembler& assembler_;
    Register outer_;
  };
  Register both_guards(Register a, Register b);

  static constexpr int64_t unknown_length = -1;
  Register emit(Opcode opcode, const Registers& operands, int64_t attribute = 0,
                int64_t length = unknown_length);

  Register constant(std::vector<int64_t> values);
  Register scalar(int64_t value) { return constant({value}); }
  Register list(const Registers& scalars);
  /// The first `count` entries of a list that is known to have them.
  Registers spread(Register list, int64_t count);
  /// None if the length is unknown or long.
  std::optional<Registers> entries(Register list);
  std::optional<int64_t> value_of(Register scalar);
  /// The same list in terms of the oldest registers known to be equal.
  Register simplest(Register list);

  Register arithmetic(runtime::Arithmetic op, Registers operands);
  Register operator()(IntegerOp op, Registers operands) {
    return arithmetic({op}, std::move(operands));
  }
  Register length(Register list);
  Register count(Register shape);
  Register same_lists(Register a, Register b);
  Register broadcastable(Register a, Register b);
  Register broadcast_shapes(Register a, Register b);

  /// In `message`, {0} stands for the first of `values`.
  void check(Register condition, const std::string& message, Registers values);

  /// Drops what nothing needs, and frees each scratch view after its last stage.
  void finish();

 private:
  Register representative(Register scalar);
  std::optional<Register> fold(runtime::Arithmetic op, const Registers& operands);
  void learn(Register condition);
  std::optional<std::vector<std::pair<Register, Register>>> align(Register a, Register b);
  Register intern(Instruction instruction, int64_t length);

  Program& program_;
  Register guard_ = always;
  std::map<Instruction, Register> written_;
  std::vector<int64_t> lengths_;
  std::vector<Register> equal_to_;
};

}  // namespace stride0
