// The step of a factorisation or a triangular solve. Its nest has one position for each matrix, and
// its operands are tables: the triangles, the pivots and the dense matrices that it changes.
#pragma once

#include "runtime/shapes/views.h"

namespace stride0::runtime {

struct SolvePlan {
  /// Blocks of so many rows or columns go without the product's code.
  static constexpr int64_t base = 8;
  /// What one call of that code takes, in real numbers.
  static constexpr int64_t most_rows = 48;

  SolveKind kind;
  int parts;  // of a number: 2 if it is complex
  int64_t rows;
  int64_t columns;
  int64_t triangle_strides[2];  // from row to row, and from column to column

  bool shares_matrices;  // each thread takes whole ones
  int64_t depth;         // of a packed block, in real numbers
  int64_t width;
  /// Each task has a slot of the step's work memory, with these places.
  int64_t slot_bytes;
  int64_t stack;
  int64_t steps;
  int64_t row_offsets;
  int64_t panel;  // of an LU: `base` columns, each dense
};

void add_solve(Planner& planner, const Stage& stage, std::span<View> views);
double solve_ns(const Step& step);
/// For a step with a variant.
void launch_solve(Planner& planner, Step& step, int threads);

}  // namespace stride0::runtime
