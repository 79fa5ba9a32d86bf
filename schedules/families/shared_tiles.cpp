// Transposed operands on a GPU. A block reads a tile along the operand's dense axis into shared
// memory and writes it along the output's, so that both are coalesced.
#include "lowering/funcs.h"
#include "schedules/family.h"

namespace stride0 {
namespace {

using Halide::TailStrategy;
using Halide::Var;

constexpr int warp = 32;

class SharedTiles final : public MapFamily {
  [[nodiscard]] std::string_view name() const override { return "shared_tiles"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "transposes tiles through shared memory";
  }

  [[nodiscard]] bool applies(const Problem& problem) const override {
    const auto transposed =
        std::ranges::count(problem.pattern.access, Along::Transposed, &Access::along);
    return problem.target.is_gpu() && transposed >= 1 && transposed <= 2 &&
           problem.outputs_are(Along::Dense) && problem.row_holds(warp) &&
           problem.pattern.axes >= 2;
  }

  [[nodiscard]] Schedule start(const Problem& problem) const override {
    return {.family = "shared_tiles",
            .unroll = problem.row_holds(2 * warp) ? 2 : 1,
            .rows = warp,
            .group = 256};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::unroll, {1, 2}}, {&Schedule::group, {64, 128, 256}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    return problem.row_holds(warp * schedule.unroll);
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    return {.access = problem.any_rows(),
            .rank = problem.pattern.axes,
            .columns = warp * schedule.unroll,
            .rows = schedule.rows};
  }

  void apply(KernelFuncs& funcs, const Schedule& schedule, const Layout& layout) const override {
    const Var block = funcs.axes[0];
    const Var column("column");
    const Var row("row");
    const Var lane("lane");
    const Var warps("warps");
    const int height = schedule.group / warp;
    Halide::Func& output = funcs.output;
    output.tile(block, funcs.axes[1], column, row, layout.columns, layout.rows,
                TailStrategy::ShiftInwards);
    for (size_t axis = 1; axis < funcs.axes.size(); ++axis)
      output.fuse(block, funcs.axes[axis], block);
    output.split(column, column, lane, warp)
        .split(row, row, warps, height)
        .reorder(column, row, lane, warps);
    output.unroll(column)
        .unroll(row)
        .gpu_threads(lane, warps)
        .gpu_blocks(block)
        .never_partition_all();
    for (size_t i = 0; i < funcs.inputs.size(); ++i) {
      if (layout.access[i].along != Along::Transposed) continue;
      Halide::Func& tile = funcs.inputs[i];
      const Var x = tile.args()[0];
      const Var y = tile.args()[1];
      // One spare element in each row keeps a column out of a single bank.
      tile.compute_at(output, block)
          .store_in(Halide::MemoryType::GPUShared)
          .bound_storage(x, layout.columns + 1);
      tile.split(x, x, warps, height, TailStrategy::RoundUp)
          .reorder(x, y, warps)
          .unroll(x)
          .gpu_threads(y, warps);
    }
  }
};

}  // namespace

const Family& shared_tiles_family() {
  static const SharedTiles family;
  return family;
}

}  // namespace stride0
