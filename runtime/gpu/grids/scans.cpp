// The launches of a scan whose runs can be summed apart.
#include <algorithm>

#include "runtime/abi/reduction_order.h"
#include "runtime/gpu/launcher.h"
#include "runtime/integers.h"
#include "runtime/shapes/reduction_nest.h"

namespace stride0::runtime {
namespace {

constexpr int64_t run_length = 1 << usual_run_shift;
/// A block takes so many tiles in less time than two more launches do.
constexpr int64_t few_tiles = 4;

struct Tile {
  int64_t runs;
  int64_t in_a_column;

  Tile(const Step& step, int64_t columns) {
    const stride0_grid& grid = step.variant->grid;
    const int64_t length = reduction_length(step);
    const int64_t least_columns = grid.form == GridForm::RowScan
                                      ? 1
                                      : std::min<int64_t>(power_of_two_from(columns), warp_threads);
    runs = std::min(power_of_two_from(divide_up(length, run_length)), grid.threads / least_columns);
    in_a_column = divide_up(length, runs * run_length);
  }
};

bool suits(const stride0_variant& variant, const Step& step, const DLTensor* const* tensors) {
  return variant.grid.wide == 0 || (reduction_length(step) % variant.grid.vector == 0 &&
                                    allows_wide_accesses(variant, step, 0, tensors));
}

/// A word for each accumulator of each tile. A launch with fewer columns has no more tiles.
int64_t work_bytes(const Step& step) {
  int64_t columns = 1;
  for (int axis = step.reduction.axes; axis < step.rank; ++axis)
    columns *= step.tiling.extents[axis];
  const int64_t tiles = Tile(step, columns).in_a_column;
  return tiles == 1 ? 0 : columns * tiles * step.kernel->outputs * int64_t{sizeof(int64_t)};
}

void launch(Launcher& launcher) {
  GridCall& call = launcher.call;
  const int64_t threads = launcher.grid.threads;
  describe_reduced_nest(launcher);
  const Tile tile(launcher.step, call.count);
  call.runs = tile.runs;
  call.across = threads / tile.runs;
  call.blocks = divide_up(call.count, call.across);
  call.by_blocks = divisor_for(call.blocks);
  call.parts.count = tile.in_a_column;
  const bool walks = call.blocks >= plenty_of_blocks || tile.in_a_column <= few_tiles;
  call.parts.in_a_block = walks ? tile.in_a_column : 1;
  const int64_t blocks = call.blocks * (walks ? 1 : tile.in_a_column);
  if (!walks) {
    launcher.launch(blocks - call.blocks, threads, SumTiles);
    launcher.launch(call.count, threads, SumSums);
  }
  launcher.launch(blocks, threads, ScanTiles);
}

}  // namespace

const GridRules scan_rules = {suits, work_bytes, launch};

}  // namespace stride0::runtime
