// How often each element of a value would be computed if the value were not stored: once for each
// stage that needs it, and there once for each shift at which it is read. These are estimates, and
// decide only what is stored.
#pragma once

#include "program/fusion/uses.h"
#include "program/shapes/shapes.h"

namespace stride0 {

class Sharing {
 public:
  Sharing(const Graph& graph, const Uses& uses, Shapes& shapes, Assembler& code);

  /// Whether the paths from a value to several stages part there.
  [[nodiscard]] bool is_fork(Value value) const { return shares_[value].is_fork; }
  /// The times that each element is read, where that is at several shifts. Else 1.
  [[nodiscard]] double shifts(Value value) const { return shares_[value].shifts; }

  /// Those that are not known to be short, as channels are.
  [[nodiscard]] int long_axes(Value value) const;

  /// Whether the window of an Update is likely to be most of its operand.
  [[nodiscard]] bool replaces_most(Value update) const;
  /// Whether that window is also a stencil of the operand, which it then cannot overwrite.
  [[nodiscard]] bool is_a_stencil_of_its_operand(Value update) const;

 private:
  struct Share {
    bool is_fork = false;
    double shifts = 1;
  };

  [[nodiscard]] std::optional<int64_t> bound(Value value, int axis) const;
  [[nodiscard]] double part_taken(Value slice) const;
  [[nodiscard]] std::vector<std::pair<std::uint64_t, double>> shifts_through(Value reader) const;

  const Graph& graph_;
  const Uses& uses_;
  Shapes& shapes_;
  Assembler& code_;
  std::vector<Share> shares_;
};

/// The value before any checks of its declared type.
inline Value unrefined(const Graph& graph, Value value) {
  while (graph.nodes[value].kind == NodeKind::Refine) value = graph.nodes[value].inputs[0];
  return value;
}

}  // namespace stride0
