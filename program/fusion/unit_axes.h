// Reshapes that only add or drop axes of extent 1, as JAX puts around each look-up. A table can
// follow them. Going there and back gives the same views again, or else a chain of look-ups, such
// as a binary search, would compute all of its earlier links anew for each.
#pragma once

#include <map>

#include "program/fusion/storage.h"

namespace stride0 {

class UnitAxes {
 public:
  UnitAxes(const Graph& graph, Shapes& shapes, Assembler& code, Expressions& expressions,
           Storage& values);

  /// Of a reshape of a whole value. None if it does more, or if the function has no look-up: stored
  /// databases know the kernels of those as they are.
  std::optional<Expression> reshaped(Value value);

 private:
  /// Where each axis of the operand goes, or -1.
  std::optional<std::vector<int64_t>> axes_kept_by(Value value);

  const Graph& graph_;
  Shapes& shapes_;
  Assembler& code_;
  Expressions& expressions_;
  Storage& values_;
  bool has_look_ups_;
  std::map<Register, Register> origins_;                      // of views
  std::map<std::pair<Register, Register>, Register> shaped_;  // by origin and shape
};

}  // namespace stride0
