// Turns stores of expressions into stages, several to a kernel where their domains are equal.
#pragma once

#include "program/fusion/drafts.h"
#include "program/shapes/shapes.h"

namespace stride0 {

struct Store {
  Register guard;
  Register shape;
  Register view;
  Expression expression;
  int layer = 0;
  bool alone = false;  // it has a stage of its own
};

class Stages {
 public:
  Stages(Assembler& assembler, Expressions& expressions)
      : code_(assembler), expressions_(expressions) {}

  /// The stores must not read what each other writes. Lower layers are written first.
  void add(std::vector<Store> stores);
  /// The parts of a store that lie around a slice of it.
  std::vector<Store> around(const Store& store, const ViewOp& hole);
  /// Its expressions may load complex numbers.
  void add(Draft draft);
  /// A stage that steers the others by the byte in `flag`.
  void add_control(runtime::StageKind kind, Register flag, const std::string& message = "");
  /// Two dense intermediate values of one size exchange their memory.
  void add_swap(Register a, Register b);

  [[nodiscard]] std::vector<Draft>& drafts() { return drafts_; }

 private:
  int64_t width_of(const Store& store);
  Store slice_of(Store store, const Registers& corner, const Registers& extents);
  Store column_of(const Store& store, int64_t column);
  std::vector<Store> in_columns(std::span<const Store> stores);
  /// The same with complex numbers loaded part by part.
  Expression with_real_loads(Expression expression);
  Register component(Register view, int part) {
    return code_.emit(Opcode::Component, {view}, part);
  }
  void add_stage(const std::vector<Store>& stores);

  Assembler& code_;
  Expressions& expressions_;
  std::vector<Draft> drafts_;
};

}  // namespace stride0
