// Transposed operands. A strip is read along its own dense axis, transposed in registers, and kept
// in the cache, where every plane that repeats it finds it. The output is written in long rows.
#include "lowering/emit/funcs.h"
#include "schedules/family.h"

namespace stride0 {
namespace {

using Halide::TailStrategy;
using Halide::Var;

class Tiles final : public MapFamily {
  [[nodiscard]] std::string_view name() const override { return "tiles"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "transposes tiles in registers, and reuses them from the cache";
  }

  [[nodiscard]] bool applies(const Problem& problem) const override {
    return !problem.target.is_gpu() &&
           problem.inputs_among({Along::Expands, Along::Dense, Along::Transposed}) &&
           !problem.is_plain() && problem.row_holds(8);
  }

  [[nodiscard]] Schedule start(const Problem& problem) const override {
    const int vector = std::clamp(problem.lanes(), 4, 8);
    Schedule schedule{.family = "tiles",
                      .vector = vector,
                      .unroll = problem.row_holds(8 * vector) ? 8 : 1,
                      .rows = vector};
    while (schedule.unroll > 1 && !allows(problem, schedule)) schedule.unroll /= 2;
    return schedule;
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::vector, {4, 8, 16}},
            {&Schedule::unroll, {1, 2, 4, 8}},
            {&Schedule::rows, {4, 8, 16}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    return problem.fits_strips(schedule.vector * schedule.unroll, schedule.rows);
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    return {.access = problem.any_rows_but_shared_strips(),
            .columns = schedule.vector * schedule.unroll,
            .rows = schedule.rows};
  }

  void apply(KernelFuncs& funcs, const Schedule& schedule, const Layout& layout) const override {
    const Var x = funcs.axes[0];
    const Var y = funcs.axes[1];
    const Var z = funcs.axes[2];
    const Var column("column");
    const Var row("row");
    const Var lane("lane");
    const bool repeats =
        std::ranges::count(layout.access, Access{Along::Transposed, Across::Repeats}) > 0;
    funcs.output.tile(x, y, column, row, layout.columns, layout.rows, TailStrategy::ShiftInwards)
        .split(column, column, lane, schedule.vector)
        .vectorize(lane);
    if (funcs.output.outputs() * schedule.unroll <= 8) funcs.output.unroll(column);
    if (repeats) funcs.output.reorder(lane, column, z, row, x, y);
    funcs.output.never_partition_all();
    for (size_t i = 0; i < funcs.inputs.size(); ++i) {
      if (layout.access[i].along != Along::Transposed) continue;
      Halide::Func& tile = funcs.inputs[i];
      Halide::Func strip = tile.in();
      strip.compute_at(funcs.output, x).store_in(Halide::MemoryType::Stack);
      strip.split(x, x, lane, schedule.vector, TailStrategy::RoundUp)
          .reorder(lane, y, x)
          .vectorize(lane)
          .unroll(y);
      tile.compute_at(strip, x).reorder_storage(y, x).vectorize(y).unroll(x);
    }
  }
};

}  // namespace

const Family& tiles_family() {
  static const Tiles family;
  return family;
}

}  // namespace stride0
