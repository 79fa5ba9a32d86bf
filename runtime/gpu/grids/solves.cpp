// The launches of a factorisation or a triangular solve: a panel, the rest, the next panel.
#include <algorithm>

#include "runtime/gpu/launcher.h"
#include "runtime/integers.h"
#include "runtime/plan/solve.h"

namespace stride0::runtime {
namespace {

void launch(Launcher& launcher) {
  const SolvePlan& plan = *launcher.step.solve;
  const stride0_grid& grid = launcher.grid;
  GridCall::Solve& solve = launcher.call.solve;
  const int64_t matrices = launcher.describe_axes(AxisList::range(0, 1), 0, 1);
  solve.rows = plan.rows;
  solve.columns = plan.columns;
  for (const int axis : {0, 1})
    solve.triangle_strides[axis] = plan.triangle_strides[axis] / launcher.step.operands[0].bytes;
  const auto launch_tiles = [&](int64_t rows, int64_t columns, int64_t threads, SolvePass pass) {
    const int64_t tiles[] = {divide_up(columns, warp_threads), rows, matrices};
    if (rows <= 0 || columns <= 0) return;
    solve.threads = threads;
    std::copy_n(tiles, 2, launcher.call.extents);
    launcher.launch(launcher.describe_spans(tiles, 0, 3), threads, pass);
  };
  // The columns of a triangular solve do not depend on each other.
  const bool substitutes = plan.kind >= SolveKind::Forward;
  const int64_t steps = substitutes ? plan.rows : std::min(plan.rows, plan.columns);
  const int64_t threads = std::clamp<int64_t>(power_of_two_from(plan.rows * plan.columns / 4),
                                              warp_threads, grid.threads);
  for (int64_t first = 0; first < steps; first += solve_panel) {
    solve.first = first;
    solve.end = std::min(first + solve_panel, steps);
    launch_tiles(1, substitutes ? plan.columns : 1, threads, SolvePanel);
    launch_tiles(
        divide_up(plan.rows - solve.end, int64_t{grid.threads} / warp_threads * grid.unroll),
        plan.columns - (substitutes ? 0 : solve.end), grid.threads, UpdateRest);
  }
}

}  // namespace

const GridRules solve_rules = {nullptr, nullptr, launch};

}  // namespace stride0::runtime
