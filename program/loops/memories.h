// The memories and parameters of a routine while it is being written.
#pragma once

#include "graph/ir/routine.h"
#include "program/fusion/drafts.h"

namespace stride0 {

class RoutineMemories {
 public:
  explicit RoutineMemories(Assembler& code) : program_(code.program()), code_(code) {}

  Routine::Term term(Register scalar);
  [[nodiscard]] const Registers& parameters() const { return parameters_; }

  /// The number of a memory that the routine's own code touches where `guard` is true; -1 for a
  /// counter.
  int use(Register memory, Register guard);
  /// None if it never does.
  [[nodiscard]] std::optional<int> number_of(Register memory) const;
  /// Whether it is likely to get a place on the stack.
  [[nodiscard]] bool is_small(Register memory);
  /// Two that swap both get one, or neither. Gives whether they do.
  bool pair(Register a, Register b);

  /// A view whose address the runtime must give.
  struct Binding {
    Register view;
    Register guard;
    int address;
    bool is_written;
  };
  /// `shared` has those that any stage outside the routine's code touches.
  std::vector<Binding> settle(const std::set<Register>& written, const std::set<Register>& shared,
                              std::vector<Routine::Memory>& memories);

 private:
  struct Use {
    Register memory;
    std::set<Register> guards;
    std::optional<bool> is_on_the_stack;
  };
  /// INT64_MAX unless it is static.
  int64_t bytes_in(Register memory);
  Register whole_view(Register memory);

  const Program& program_;
  Assembler& code_;
  Registers parameters_;
  std::map<Register, int> numbers_;
  std::vector<Use> uses_;
};

}  // namespace stride0
