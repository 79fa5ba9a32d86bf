#include "runtime/plan/solve.h"

#include <array>
#include <utility>

#include "runtime/integers.h"
#include "runtime/plan/launch.h"
#include "runtime/plan/product_blocks.h"
#include "runtime/plan/table_step.h"

namespace stride0::runtime {
namespace {

constexpr int64_t deepest_block = 384;

}  // namespace

void add_solve(Planner& planner, const Stage& stage, std::span<View> views) {
  const View& matrices = views.back();
  if (matrices.count == 0 || planner.request.goal == Goal::Shapes) return;
  const int parts = 1 + stage.number / solves_complex;
  View& triangles = views.front();
  if (has_split_axis(triangles)) triangles = densify(planner, triangles);
  Step& step = step_of_tables(planner, stage, views, std::array{parts, 1, parts});
  step.solve =
      &(planner.keep<SolvePlan>(1)[0] = {static_cast<SolveKind>(stage.number % solves_complex),
                                         parts,
                                         matrices.shape[1],
                                         matrices.shape[2],
                                         {stride_of(triangles, 1), stride_of(triangles, 2)}});
  planner.insert(step);
}

double solve_ns(const Step& step) {
  const SolvePlan& solve = *step.solve;
  const auto terms = static_cast<double>(solve.rows * solve.parts * solve.parts) / 3;
  return static_cast<double>(step.elements) * (terms * step.outputs()[1].bytes / 300 + solve.parts);
}

void launch_solve(Planner& planner, Step& step, int threads) {
  SolvePlan& solve = *step.solve;
  const int64_t bytes = step.outputs()[1].bytes;
  const int64_t panel = step.variant->needs.columns;
  const double ns = solve_ns(step);
  step.tiling.tasks = count_tasks(step, threads, ns) > 1 ? threads : 1;
  step.tiling.brief = is_brief(ns);
  const int64_t matrices = step.extents[0];
  solve.shares_matrices = 4 * matrices >= 3 * round_up(matrices, step.tiling.tasks) ||
                          (matrices > 1 && solve.rows < 128);

  solve.depth = std::min(deepest_block, solve.rows * solve.parts);
  solve.width = round_up(
      std::min(solve.columns * solve.parts, divide_up(packing_budget(step), deepest_block * bytes)),
      panel);
  solve.slot_bytes = solve.depth * solve.width * bytes;
  const auto reserve = [&](int64_t own) {
    return std::exchange(solve.slot_bytes, solve.slot_bytes + round_up(own, 64));
  };
  solve.stack = reserve(step.variant->needs.rows * panel * bytes);
  solve.steps = reserve(2 * solve.depth * int64_t{sizeof(int64_t)});
  solve.row_offsets = reserve(3 * SolvePlan::most_rows * int64_t{sizeof(int64_t)});
  solve.panel =
      reserve(solve.kind == SolveKind::Lu ? SolvePlan::base * solve.rows * solve.parts * bytes : 0);
  step.work = &new_scratch(planner, step.tiling.tasks * solve.slot_bytes);
}

}  // namespace stride0::runtime
