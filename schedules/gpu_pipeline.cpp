#include "schedules/gpu_pipeline.h"

#include "lowering/emit/funcs.h"
#include "runtime/gpu/grid_call.h"

namespace stride0 {
namespace {

using Halide::TailStrategy;
using Halide::Var;

void in_order(KernelFuncs& funcs, const stride0_grid& grid) {
  const Var flat = funcs.axes[0];
  const Var thread("thread");
  const Var copy("copy");
  for (size_t axis = 1; axis < funcs.axes.size(); ++axis)
    funcs.output.fuse(flat, funcs.axes[axis], flat);
  funcs.output.split(flat, flat, thread, grid.threads * grid.unroll, TailStrategy::GuardWithIf)
      .split(thread, copy, thread, grid.threads, TailStrategy::RoundUp)
      .reorder(copy, thread)
      .unroll(copy)
      .gpu_blocks(flat)
      .gpu_threads(thread);
  // A copy of the body without guards lets all of a thread's loads start before its first store.
  if (grid.unroll == 1) funcs.output.never_partition_all();
}

void in_tiles(KernelFuncs& funcs, const Layout& layout) {
  const Var block = funcs.axes[0];
  const Var column("column");
  const Var row("row");
  const Var lane("lane");
  const Var warps("warps");
  const int height = layout.grid.threads / runtime::warp_threads;
  Halide::Func& output = funcs.output;
  output.tile(block, funcs.axes[1], column, row, layout.columns, layout.rows,
              TailStrategy::ShiftInwards);
  for (size_t axis = 1; axis < funcs.axes.size(); ++axis)
    output.fuse(block, funcs.axes[axis], block);
  output.split(column, column, lane, runtime::warp_threads)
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
    // Halide cannot see that a block has one position of each fused axis.
    for (size_t axis = 2; axis < tile.args().size(); ++axis)
      tile.bound_storage(tile.args()[axis], 1);
    tile.split(x, x, warps, height, TailStrategy::RoundUp)
        .reorder(x, y, warps)
        .unroll(x)
        .gpu_threads(y, warps);
  }
}

}  // namespace

void schedule_gpu_pipeline(KernelFuncs& funcs, const Layout& layout) {
  if (layout.grid.form == runtime::GridForm::Tiles) return in_tiles(funcs, layout);
  in_order(funcs, layout.grid);
}

}  // namespace stride0
