// Fuses loops. An elementwise one is a stage. The stages of any other lie between an Enter and a
// Repeat, and its states stay in their places from iteration to iteration.
#pragma once

#include <map>

#include "program/fusion/storage.h"

namespace stride0 {

class Loops {
 public:
  /// With `makes_routines`, all that a loop reads is given an affine view where it can be.
  Loops(const Graph& graph, const Uses& uses, Shapes& shapes, Assembler& code, Stages& stages,
        Storage& values);

  /// Whether a routine may read the argument, which must then be dense.
  [[nodiscard]] bool reaches_a_routine(Value argument) const { return reaches_[argument]; }

  // One for each kind of node.
  Expression iterated(Value value);
  Expression carried(Value value);
  /// Also of a Verify.
  void test(Value value);
  Expression repeated(Value value);
  /// A routine reads only affine views, and a copy of what is broadcast would be far larger.
  void store_before_it_expands(Value value);

 private:
  struct Loop {
    Registers places;
    Register flag;
    Register first_register;
    std::vector<Pieces> before;
    bool is_closed = false;
  };

  void store_what_it_reads(Value first);
  Register new_flag() { return code_.emit(Opcode::ScratchView, {code_.constant({})}, 1); }

  [[nodiscard]] bool is_known_to_the_host(Value value, int& steps_left) const;
  std::optional<Register> iterations_of(const Node& test);

  const Graph& graph_;
  const Uses& uses_;
  Shapes& shapes_;
  Assembler& code_;
  Stages& stages_;
  Storage& values_;

  std::map<Value, Value> ends_;
  std::vector<bool> reaches_;
  std::map<Value, Loop> loops_;  // by their first nodes
};

}  // namespace stride0
