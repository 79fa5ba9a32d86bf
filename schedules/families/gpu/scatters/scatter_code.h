// The kernels of a scatter on a GPU. Each costs what its updates do.
#pragma once

#include "lowering/emit/grid_code.h"
#include "runtime/abi/tables.h"

namespace stride0 {

/// So that all fit in a GridCall, whichever of them positions may meet along.
constexpr int scatter_axes = runtime::most_reduced_axes;

class ScatterCode {
 public:
  ScatterCode(GridCode& code, const stride0_grid& grid)
      : code_(code), kernel_(code.kernel()), grid_(grid) {}

  /// A thread takes each position. Either no two meet, or their order does not matter.
  void write_each_alone();
  /// A thread walks all the positions that may meet.
  void write_in_order();
  /// The positions that may meet are sorted by their places, and keep their order within each. A
  /// thread then takes a stretch of them, and applies all the updates of each place that starts
  /// there.
  void write_sorted(int pass);

 private:
  struct Update {
    Vectors indices;  // in each operand
    Expr offset;
    Expr is_valid;
  };

  [[nodiscard]] Expr thread_number() const;
  Vectors indices_at(const Expr& position, int slot);
  Vectors moved(Vectors origins, const Expr& position);
  Vectors inputs_at(const Vectors& indices);
  Update find(const Vectors& indices);
  Vectors targets_of(const Vectors& indices, const Expr& offset);
  Vectors elements_of(const Vectors& inputs);
  void apply_sorted_updates();

  GridCode& code_;
  const Kernel& kernel_;
  const stride0_grid& grid_;
};

}  // namespace stride0
