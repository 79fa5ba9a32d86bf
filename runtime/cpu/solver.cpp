// Each solve halves its rows or its columns until few are left, and updates one half with the
// other.
#include "runtime/cpu/block_update.h"
#include "runtime/cpu/own_code.h"
#include "runtime/cpu/pool.h"

namespace stride0::runtime {
namespace {

/// Fewer products of real numbers are not worth sharing among threads.
constexpr int64_t least_shared_terms = 1 << 20;
constexpr int64_t least_shared_columns = 64;
/// The rows of a small block stay in the cache for so many columns.
constexpr int64_t cached_columns = 256;

template <typename Task>
void run_on(Threads threads, int64_t count, Task task) {
  if (count == 1) return task(0);
  threads.run(
      threads.context, count,
      [](void* closure, int64_t index) { (*static_cast<Task*>(closure))(index); }, &task);
}

int64_t first_half(int64_t count) { return round_up(count / 2, SolvePlan::base); }

template <typename Real, int Parts>
class Solver {
 public:
  using Scalar = Number<Real, Parts>;
  using Triangle = Factors<Real, Parts>;

  Solver(const Step& step, Threads threads, char* slots, int64_t tasks)
      : step_(step),
        solve_(*step.solve),
        pitch_(solve_.columns),
        threads_(threads),
        slots_(slots),
        tasks_(tasks) {}

  void run(const Addresses& addresses) const {
    if (!solve_.shares_matrices) return run(addresses, {0, step_.extents[0]});
    run_on(threads_, tasks_, [&](int64_t task) {
      alone(task).run(addresses, even_share(step_.extents[0], tasks_, task));
    });
  }

 private:
  [[nodiscard]] Solver alone(int64_t task) const {
    return {step_, threads_, slots_ + task * solve_.slot_bytes, 1};
  }

  void run(const Addresses& addresses, Share matrices) const {
    for (int64_t i = matrices.first; i < matrices.first + matrices.count; ++i) {
      const auto at = [&](int operand) {
        return addresses.of(step_.operands[operand]) + i * step_.operands[operand].strides[0];
      };
      auto* const matrix = reinterpret_cast<Scalar*>(at(2));
      if (solve_.kind == SolveKind::Cholesky) {
        cholesky(matrix, solve_.rows, solve_.columns);
      } else if (solve_.kind == SolveKind::Lu) {
        const int64_t side = std::min(solve_.rows, solve_.columns);
        lu(matrix, reinterpret_cast<int32_t*>(at(1)), 0, side);
        forward(as_factors(matrix), true, matrix + side, side, solve_.columns - side);
      } else {
        forward({at(0), solve_.triangle_strides[0], solve_.triangle_strides[1]},
                solve_.kind == SolveKind::UnitForward, matrix, solve_.rows, solve_.columns);
      }
    }
  }

  [[nodiscard]] Triangle as_factors(const Scalar* first, bool is_adjoint = false) const {
    constexpr int64_t bytes = sizeof(Scalar);
    return {reinterpret_cast<const char*>(first), is_adjoint ? bytes : pitch_ * bytes,
            is_adjoint ? pitch_ * bytes : bytes, is_adjoint};
  }

  [[nodiscard]] int64_t tasks_for(int64_t terms) const {
    return terms * Parts * Parts < least_shared_terms ? 1 : tasks_;
  }

  void update(const typename BlockUpdate<Real, Parts>::Blocks& blocks) const {
    const int64_t tasks = tasks_for(blocks.rows * blocks.columns * blocks.depth);
    BlockUpdate<Real, Parts> update(step_, blocks, tasks);
    run_on(threads_, tasks, [&](int64_t task) { update.work(slots_ + task * solve_.slot_bytes); });
  }

  static void subtract_row(Scalar* __restrict row, Scalar factor, const Scalar* __restrict other,
                           int64_t count) {
    for (int64_t j = 0; j < count; ++j) row[j].subtract_product(factor, other[j]);
  }

  void forward(Triangle lower, bool is_unit, Scalar* sides, int64_t rows, int64_t columns) const {
    if (columns == 0) return;
    if (tasks_for(rows * rows * columns / 2) > 1 &&
        columns * Parts >= least_shared_columns * tasks_) {
      const int64_t width = round_up(divide_up(columns, tasks_), least_shared_columns / 4);
      return run_on(threads_, divide_up(columns, width), [&](int64_t task) {
        alone(task).forward(lower, is_unit, sides + task * width, rows,
                            std::min(width, columns - task * width));
      });
    }
    if (rows > SolvePlan::base) {
      const int64_t half = first_half(rows);
      Scalar* const rest = sides + half * pitch_;
      forward(lower, is_unit, sides, half, columns);
      update({rest, lower.from(half, 0), sides, rows - half, columns, half});
      return forward(lower.from(half, half), is_unit, rest, rows - half, columns);
    }
    with_fused_instructions([=, pitch = pitch_] {
      for (int64_t first = 0; first < columns; first += cached_columns) {
        const int64_t count = std::min(cached_columns, columns - first);
        for (int64_t i = 0; i < rows; ++i) {
          Scalar* const row = sides + i * pitch + first;
          for (int64_t k = 0; k < i; ++k)
            subtract_row(row, lower(i, k), sides + k * pitch + first, count);
          if (!is_unit) lower(i, i).divide(row, count);
        }
      }
    });
  }

  /// Of so many rows from a place on the diagonal, with all the columns from there on.
  void cholesky(Scalar* corner, int64_t rows, int64_t columns) const {
    if (rows > SolvePlan::base) {
      const int64_t half = first_half(rows);
      Scalar* const rest = corner + half * (pitch_ + 1);
      cholesky(corner, half, columns);
      update({rest, as_factors(corner + half, true), corner + half, rows - half, columns - half,
              half, true});
      return cholesky(rest, rows - half, columns - half);
    }
    with_fused_instructions([=, pitch = pitch_] {
      for (int64_t i = 0; i < rows; ++i) {
        Scalar* const row = corner + i * (pitch + 1);
        for (const Scalar* above = corner + i; above != row; above += pitch)
          subtract_row(row, above->conjugate(), above, columns - i);
        *row = {std::sqrt(row->real())};
        Number<Real, 1>{row->real()}.divide(reinterpret_cast<Number<Real, 1>*>(row + 1),
                                            (columns - i - 1) * Parts);
      }
    });
  }

  /// Of so many columns from `first` on. Rows are exchanged whole.
  void lu(Scalar* matrix, int32_t* pivots, int64_t first, int64_t count) const {
    if (count <= SolvePlan::base)
      return with_fused_instructions([&] { lu_of_a_panel(matrix, pivots, first, count); });
    const int64_t half = first_half(count);
    Scalar* const corner = matrix + first * (pitch_ + 1);
    Scalar* const below = corner + half * pitch_;
    lu(matrix, pivots, first, half);
    forward(as_factors(corner), true, corner + half, half, count - half);
    update({below + half, as_factors(below), corner + half, solve_.rows - first - half,
            count - half, half});
    lu(matrix, pivots, first + half, count - half);
  }

  /// On a copy in which the columns are dense. Inlined, it gets the fused instructions.
  [[gnu::always_inline]] void lu_of_a_panel(Scalar* matrix, int32_t* pivots, int64_t first,
                                            int64_t count) const {
    const int64_t rows = solve_.rows - first;
    const int64_t pitch = pitch_;
    Scalar* const corner = matrix + first * (pitch + 1);
    auto* const panel = reinterpret_cast<Scalar*>(slots_ + solve_.panel);
    for (int64_t i = 0; i < rows; ++i)
      for (int64_t j = 0; j < count; ++j) panel[j * rows + i] = corner[i * pitch + j];
    for (int64_t k = 0; k < count; ++k) {
      Scalar* const column = panel + k * rows;
      int64_t best = k;
      Real largest = column[k].magnitude();
      for (int64_t i = k + 1; i < rows; ++i) {
        if (!(largest < column[i].magnitude())) [[likely]]
          continue;
        largest = column[i].magnitude();
        best = i;
      }
      pivots[first + k] = static_cast<int32_t>(first + best);
      if (best != k) {
        for (int64_t j = 0; j < count; ++j) std::swap(panel[j * rows + k], panel[j * rows + best]);
        Real* const own = reinterpret_cast<Real*>(matrix + (first + k) * pitch);
        std::swap_ranges(own, own + pitch * Parts, own + (best - k) * pitch * Parts);
      }
      if (largest != 0) column[k].divide(column + k + 1, rows - k - 1);
      for (int64_t j = k + 1; j < count; ++j) {
        Scalar* const other = panel + j * rows;
        const Scalar factor = other[k];
        for (int64_t i = k + 1; i < rows; ++i) other[i].subtract_product(column[i], factor);
      }
    }
    for (int64_t i = 0; i < rows; ++i)
      for (int64_t j = 0; j < count; ++j) corner[i * pitch + j] = panel[j * rows + i];
  }

  const Step& step_;
  const SolvePlan& solve_;
  int64_t pitch_;
  Threads threads_;
  char* slots_;
  int64_t tasks_;
};

void run_solve(const Step& step, const Addresses& addresses, Threads threads) {
  char* const slots = addresses.scratch + step.work->place;
  const auto run = [&]<typename Real>(Real) {
    if (step.solve->parts == 1)
      return Solver<Real, 1>(step, threads, slots, step.tiling.tasks).run(addresses);
    Solver<Real, 2>(step, threads, slots, step.tiling.tasks).run(addresses);
  };
  step.outputs()[1].bytes == sizeof(float) ? run(float{}) : run(double{});
}

}  // namespace
}  // namespace stride0::runtime

const stride0_own_code stride0_solves = {stride0::runtime::run_solve};
