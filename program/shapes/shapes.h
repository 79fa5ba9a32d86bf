// Every node's shape and checks, and the values of the nodes that shapes depend on.
#pragma once

#include "program/shapes/assembler.h"

namespace stride0 {

/// A change of view, without the view that it applies to.
struct ViewOp {
  Opcode opcode;
  Registers operands;
  friend bool operator==(const ViewOp&, const ViewOp&) = default;

  Register apply(Assembler& assembler, Register view) const;
  /// The same, but a slice of a slice becomes one, so that equal shifts are equal views.
  Register merge_into(Assembler& assembler, Register view) const;
};

class Shapes {
 public:
  /// Writes all the checks.
  Shapes(const Graph& graph, Assembler& assembler);

  Register shape(Value value) { return code_.simplest(shapes_[value]); }
  /// Of a ranked value.
  Registers extents(Value value) { return code_.spread(shapes_[value], graph_.nodes[value].rank); }
  /// The elements of an integer tensor, computed on the host.
  Register values(Value value);
  Register guard(Value value);
  /// What a Broadcast, Reshape, Slice, Reverse, Gather or Windows does to its first operand.
  /// For an Update: what takes it to its window.
  ViewOp view_op(Value value);
  /// What takes a Concatenate to each of its operands.
  std::vector<ViewOp> operand_places(Value value);

 private:
  Register infer(Value value);
  Register infer_map(const Node& node);
  Register infer_broadcast(const Node& node);
  Register infer_slice(const Node& node);
  Register infer_concatenate(const Node& node);
  Register infer_gather(const Node& node);
  Register infer_windows(const Node& node);
  Register infer_reduction(const Node& node);
  Register countable_shape(const Node& node, const Registers& extents);
  Register infer_refine(const Node& node);
  Register given_shape(const Node& node, Value shape, int rank);
  Registers given_list(const Node& node, Value list, int length, std::string_view what);
  void check(const Node& node, Register condition, std::string_view message, Registers values);
  Register infer_look_up(const Node& node);

  Registers index_lists(Value indices);

  Register compute_values(Value value);
  Register concatenated_values(const Node& node);
  Register moved_values(Value value);

  const Graph& graph_;
  Assembler& code_;
  Registers shapes_;
  Registers values_;
};

}  // namespace stride0
