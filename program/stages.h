// Turns stores of expressions into stages, several to a kernel where their domains are equal.
#pragma once

#include "program/assembler.h"
#include "program/expressions.h"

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

class Stages {
 public:
  Stages(Program& program, Assembler& assembler, Expressions& expressions);
  /// The stores must not read what each other writes. Lower layers are written first.
  void add(std::vector<Store> stores);

 private:
  void add_stage(const std::vector<Store>& stores);
  void emit(runtime::Stage stage, const Registers& reads, const Registers& writes);
  int index_of(const Kernel& kernel);

  Program& program_;
  Assembler& code_;
  Expressions& expressions_;
  std::map<std::string, int> kernels_;
};

}  // namespace stride0
