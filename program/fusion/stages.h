// Turns stores of expressions into stages, several to a kernel where their domains are equal.
#pragma once

#include "program/fusion/expressions.h"
#include "program/shapes/assembler.h"

namespace stride0 {

/// A kernel may cost this much; beyond it Halide's compile time outgrows what fusion saves.
constexpr int most_kernel_cost = 400;

struct Store {
  Register guard;
  Register shape;
  Register view;
  Expression expression;
  int layer = 0;
  bool alone = false;  // a copy with a stage of its own, which a call in place can leave out
};

/// A reduction or a scan. All its expressions and targets cover the domain.
struct FoldStores {
  Fold fold;
  Register domain;
  std::uint64_t reduced = 0;  // a bit for each axis
  std::vector<Expression> elements;
  std::vector<Expression> starts;
  Registers targets;
  std::optional<Register> counter;  // the view that gives the position
};

class Stages {
 public:
  Stages(Program& program, Assembler& assembler, Expressions& expressions);
  /// The stores must not read what each other writes. Lower layers are written first.
  void add(std::vector<Store> stores);
  void add(const FoldStores& stores);
  /// The roots are real, and the targets cover the domain.
  void add(Sequel sequel, Register domain, std::vector<Expression> roots, const Registers& targets);
  /// A stage that steers the others by the byte in `flag`.
  void add_control(runtime::StageKind kind, Register flag, const std::string& message = "");

 private:
  int64_t width_of(const Store& store);
  Store column_of(const Store& store, int64_t column);
  std::vector<Store> in_columns(std::span<const Store> stores);
  /// The same with complex numbers loaded part by part.
  Expression with_real_loads(Expression expression);
  Register component(Register view, int part) {
    return code_.emit(Opcode::Component, {view}, part);
  }
  void add_stage(const std::vector<Store>& stores);
  void emit(runtime::Stage stage, const Registers& reads, const Registers& writes);
  int index_of(const Kernel& kernel);

  Program& program_;
  Assembler& code_;
  Expressions& expressions_;
  std::map<std::string, int> kernels_;
};

}  // namespace stride0
