// Writes a shape program (runtime/abi/opcode.h). Each instruction defines a register, which holds a
// list of integers or a view; a scalar is a list of one. Asking for an instruction may give an
// older register instead: one that computes the same, that it folds to (folding.h), or that a check
// has shown to be equal.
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
  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] Register guard() const { return guard_; }
  /// Either may be `always`.
  Register both_guards(Register a, Register b);

  static constexpr int64_t unknown_length = -1;
  /// Without folding. `length` is that of the list that it gives in every call.
  Register emit(Opcode opcode, const Registers& operands, int64_t attribute = 0,
                int64_t length = unknown_length);

  // Lists and their entries.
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
  Register length(Register list);

  /// Entry by entry; a scalar goes with a list of any length.
  Register arithmetic(runtime::Arithmetic op, Registers operands);
  Register operator()(IntegerOp op, Registers operands) {
    return arithmetic({op}, std::move(operands));
  }

  /// `a - b`, if it is the same in every call.
  std::optional<int64_t> difference(Register a, Register b);

  // Shapes, in assembler_shapes.cpp.
  Register count(Register shape);
  Register same_lists(Register a, Register b);
  Register broadcastable(Register a, Register b);
  Register broadcast_shapes(Register a, Register b);

  /// In `message`, {0} stands for the first of `values`. Refuses a check that no call can pass.
  void check(Register condition, const std::string& message, Registers values);

  [[nodiscard]] Register next_register() const {
    return static_cast<Register>(program_.instructions.size());
  }
  /// A view may plan a copy, so one that is made in a loop does not serve after it.
  void forget_views_from(Register first);
  /// Nor does one from before it serve within it, if it is a gather.
  void forget_gathers();

  [[nodiscard]] Opcode opcode_of(Register defined) const {
    return program_.instructions[defined].opcode;
  }
  [[nodiscard]] int64_t attribute_of(Register defined) const {
    return program_.instructions[defined].attribute;
  }
  [[nodiscard]] Register guard_of(Register defined) const {
    return program_.instructions[defined].guard;
  }
  /// The view that this one was made from, if any.
  [[nodiscard]] std::optional<Register> view_behind(Register view) const;
  /// The first view of the same memory.
  [[nodiscard]] Register memory_of(Register view) const;
  /// None where its instruction does not name it.
  std::optional<Register> shape_of_view(Register view);
  [[nodiscard]] Registers operands_of(Register defined) const {
    const std::vector<int64_t>& all = program_.instructions[defined].operands;
    return {all.begin(), all.end()};
  }

 private:
  [[nodiscard]] bool is_scalar(Register list) const { return lengths_[list] == 1; }
  Register emit_scalar(Opcode opcode, const Registers& operands, int64_t attribute = 0) {
    return emit(opcode, operands, attribute, 1);
  }
  Register scalar_arithmetic(runtime::Arithmetic op, Registers operands);

  /// A register plus a constant, which may wrap around. `always` stands for 0.
  std::pair<Register, std::uint64_t> as_sum(Register scalar);

  // Equalities, in assembler_checks.cpp.
  void learn_true(Register condition);
  void learn_equal(Register a, Register b);
  /// The one register that stands for all that are known to equal this one.
  Register representative(Register scalar);

  Register intern(Instruction instruction, int64_t length);

  Program& program_;
  Register guard_ = always;
  std::map<Instruction, Register> written_;
  std::vector<int64_t> lengths_;    // for each register
  std::vector<Register> equal_to_;  // for each register: a step towards its representative
};

}  // namespace stride0
