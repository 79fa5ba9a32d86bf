#include "runtime/plan/launch.h"

#include <algorithm>
#include <utility>

#include "runtime/cpu/copy.h"
#include "runtime/integers.h"
#include "runtime/machine.h"
#include "runtime/plan/product_blocks.h"
#include "runtime/plan/solve.h"
#include "runtime/plan/sort.h"
#include "runtime/plan/tiles.h"
#include "runtime/shapes/nest.h"
#include "runtime/workspace.h"

namespace stride0::runtime {
namespace {

constexpr int64_t largest_tile = 1 << 30;
constexpr int64_t least_rounded_budget = 2048;
constexpr double least_waking_ns = 40'000;
constexpr int default_stream_block = 8192;
constexpr int default_gather_block = 8192;
constexpr int default_task_kib = 2048;
/// A smaller operand is taken to be in the cache.
constexpr int64_t least_fetched_bytes = 1 << 20;
/// Streaming parts of cache lines is slow.
constexpr int shortest_streamed_row = 256;
constexpr int shortest_aligned_row = 768;
constexpr int shortest_unaligned_row = 4096;
/// The tiles of a crossing input read this many bytes in a row. Streamed ones leave more of their
/// block to the output's rows.
constexpr int crossing_stretch = 256;
constexpr int streamed_crossing_stretch = 128;
constexpr int crossing_tile_bytes = 128 << 10;

/// Threads that wrote less side by side would take cache lines from each other.
constexpr int shortest_scattered_part = 1024;

int64_t element_bytes(std::span<const Operand> operands) {
  int64_t bytes = 0;
  for (const Operand& operand : operands) bytes += operand.bytes;
  return bytes;
}

/// Whether most of its stores straddle cache lines. Vectors span shorter rows and stay aligned, and
/// narrower elements are stored less often.
bool has_ragged_rows(const Step& step) {
  constexpr int longest_spanned_row = 16;
  const Operand& output = step.outputs()[0];
  return step.rank > 1 && step.extents[0] > longest_spanned_row && output.bytes >= 4 &&
         step.extents[0] * output.strides[0] % 64 != 0;
}

bool bursts_squares(const Step& step) {
  const Access* const access = step.pattern.access;
  const auto is_transposed = [](Access own) {
    return own.along == Along::Transposed && own.across != Across::Repeats;
  };
  return step.processor->bursts_transposes && step.variant->launch.stream == Streaming::Automatic &&
         step.variant->needs.rows > 1 && step.kernel->outputs == 1 &&
         step.outputs()[0].bytes == 4 &&
         std::any_of(access, access + step.kernel->inputs, is_transposed);
}

Streaming way_to_stream(const Step& step) {
  const Streaming knob = step.variant->launch.stream;
  if (knob != Streaming::Automatic) return knob;
  if (bursts_squares(step)) return Streaming::Bursts;
  return has_ragged_rows(step) ? step.processor->ragged : step.processor->stream;
}

bool is_told_to_stream(const Step& step) { return step.variant->launch.stream >= Streaming::Paced; }

/// Its rows cannot be fetched ahead, and streamed stores would hold up the waits for them.
bool reads_uncached_table(const Step& step) {
  return std::ranges::any_of(step.inputs(), [](const Operand& input) {
    return input.spread.high - input.spread.low > machine().cache_bytes;
  });
}

bool wants_streaming(const Step& step) {
  if (!can_stream || step.in_place || step.is_read_back ||
      step.outputs()[0].memory->kind == Memory::Local)
    return false;
  if (is_told_to_stream(step)) return true;
  return way_to_stream(step) != Streaming::Off && step.bytes_touched > machine().cache_bytes &&
         step.outputs()[0].memory->kind != Memory::Scratch && !reads_uncached_table(step);
}

/// In place, code that reads an element after it has stored there must store elsewhere first.
bool must_stage(const Step& step) {
  const auto& needs = step.variant->needs;
  return step.in_place && needs.path != InPlace &&
         ((step.kernel->outputs > 1 && !step.kernel->needs_statements) || needs.path == Blocks ||
          step.extents[0] % needs.columns != 0 || step.extents[1] % needs.rows != 0 ||
          step.extents[2] % needs.planes != 0);
}

/// Whether the rows of a tile would leave too many cache lines partly written.
bool streams_poorly(const Step& step) {
  const Operand& output = step.outputs()[0];
  int64_t stretch = output.bytes;
  int axis = 0;
  for (; axis < step.rank && output.strides[axis] == stretch; ++axis) {
    const bool goes_on = step.tiling.counts[axis] > 1 && step.tiling.lead <= axis;
    stretch *= step.tiling.extents[axis];
    if (goes_on && stretch == step.tiling.largest * output.bytes) return false;
  }
  if (axis == step.rank) return false;
  if (is_told_to_stream(step) || bursts_squares(step)) return stretch < shortest_streamed_row;
  const bool fills_lines = output.strides[axis] % 64 == 0 && stretch % 64 == 0;
  return stretch < (fills_lines ? shortest_aligned_row : shortest_unaligned_row);
}

/// Cuts tiles whose `staged` operands fit a block. False if even the smallest does not.
bool cut_into_blocks(Step& step, int64_t budget, std::span<const Operand> staged,
                     int64_t usual_bytes) {
  int64_t bytes = has_crossing_input(step) ? block_memory / 2 : usual_bytes;
  if (step.tiling.stream && bursts_squares(step)) bytes = default_stream_block;
  if (step.variant->launch.block_bytes != 0) bytes = step.variant->launch.block_bytes;
  const int64_t each = element_bytes(staged);
  const int64_t room =
      step.tiling.stream && step.variant->needs.path != Blocks ? block_memory / 2 : block_memory;
  const int64_t capacity = (room - int64_t{64} * step.operand_count()) / each;
  cut_into_tiles(step, std::min(budget, std::clamp<int64_t>(bytes / each, 64, capacity)),
                 step.tiling.stream ? streamed_crossing_stretch : crossing_stretch);
  return step.tiling.largest <= capacity;
}

/// The general variant, for which any operand may be copied through a block.
void launch_blocks(Step& step, int64_t budget) {
  Tiling& tiling = step.tiling;
  cut_into_blocks(step, budget, step.all(), default_gather_block);
  tiling.largest = std::max<int64_t>(tiling.largest, step.variant->needs.columns);
  tiling.stream = wants_streaming(step) && !streams_poorly(step);
  tiling.staging = tiling.stream || must_stage(step) ? Staging::Separate : Staging::None;
}

/// The code writes a block, which is then copied or streamed out. False if it cannot, or need not.
bool launch_staged(Step& step, int64_t budget) {
  Tiling& tiling = step.tiling;
  tiling.stream = wants_streaming(step);
  if (!tiling.stream && !must_stage(step)) return false;
  tiling.bursts = way_to_stream(step) == Streaming::Bursts;
  // The transfers of one tile can spread over all the steps of a region's next block.
  const int64_t paced = step.region != nullptr ? block_memory / 2 : default_stream_block;
  // Bursts need one block in the cache, not two.
  const int64_t streamed = tiling.bursts ? 2 * int64_t{default_stream_block} : paced;
  if (!cut_into_blocks(step, budget, step.outputs(),
                       tiling.stream ? streamed : default_gather_block))
    return false;
  if (outputs_fill_stretch(step)) {
    tiling.staging = Staging::Joint;
    return true;
  }
  tiling.staging = Staging::Separate;
  // Code that counts on its outputs' strides cannot write compact blocks.
  const bool dense = std::ranges::all_of(
      step.outputs(), [](const Operand& output) { return output.strides[0] == output.bytes; });
  return dense && !(tiling.stream && streams_poorly(step));
}

void launch_direct(Step& step, int64_t budget) {
  Tiling& tiling = step.tiling;
  tiling.stream = false;
  tiling.staging = Staging::None;
  tiling.fetches =
      std::ranges::any_of(step.all(), &Operand::is_fetched) && has_crossing_input(step);
  // Code for a transposed input reads whole cache lines, and so needs no small tiles in the cache.
  if (tiling.fetches || (step.bytes_touched > least_fetched_bytes &&
                         step.variant->needs.rows == 1 && has_crossing_input(step))) {
    return cut_into_tiles(step, std::min(budget, crossing_tile_bytes / element_bytes(step.all())),
                          crossing_stretch);
  }
  // Tiles are whole cache lines long, and rounding down would leave a sliver for one more.
  cut_into_tiles(step, budget >= least_rounded_budget ? round_up(budget, 64) : budget);
  // Whole rows rarely divide evenly; finer tiles keep the tasks level.
  if (tiling.tiles % tiling.tasks != 0 && tiling.tiles < 4 * tiling.tasks)
    cut_into_tiles(step, divide_up(budget, 4));
}

}  // namespace

/// Positions that differ only along axes on which the output has stride 0 may meet. So threads part
/// along another axis, and any other tiles follow in row-major order.
void launch_scatter(Step& step, int threads) {
  Tiling& tiling = step.tiling;
  const Operand& output = step.outputs()[0];
  tiling.tiles = 1;
  const auto cut = [&](int axis, int64_t extent) {
    tiling.extents[axis] = extent;
    tiling.tiles *= tiling.counts[axis] = divide_up(step.extents[axis], extent);
  };
  for (int axis = 0; axis < std::max(step.rank, max_kernel_rank); ++axis) {
    const bool is_whole = tiling.tiles == 1 && axis < step.variant->needs.rank;
    cut(axis, is_whole ? std::min(step.extents[axis], reachable(step, axis)) : 1);
  }
  const int64_t tasks = std::min<int64_t>(std::exchange(tiling.tasks, 1), threads);
  for (int axis = step.rank - 1; axis >= 0 && tiling.tiles == 1; --axis) {
    if (output.strides[axis] == 0) continue;
    const int64_t stride = std::abs(output.strides[axis]);
    const int64_t parts = std::clamp<int64_t>(
        step.extents[axis] / divide_up(shortest_scattered_part, stride), 1, tasks);
    const int64_t part = round_up(divide_up(step.extents[axis], parts), divide_up(128, stride));
    cut(axis, std::min(part, step.extents[axis]));
    tiling.tasks = tiling.tiles;
  }
}

decltype(stride0_variant::launch) knobs_of(const Step& step) {
  return step.variant != nullptr ? step.variant->launch : decltype(stride0_variant::launch){};
}

void choose_fetched_operands(Step& step, const Step& whole) {
  for (int i = 0; i < step.operand_count(); ++i) {
    const Operand& operand = whole.operands[i];
    step.operands[i].is_fetched =
        step.bytes_touched > machine().cache_bytes / 2 && operand.memory->kind != Memory::Counter &&
        !operand.spread.exists() && distinct_bytes(whole, operand) >= least_fetched_bytes &&
        !trails_a_shift(whole, i);
  }
}

bool is_brief(double ns) { return ns < least_waking_ns; }

double ns_for_an_element(int cost, int64_t widest_bytes, int64_t moved_bytes) {
  return std::max(static_cast<double>(cost * widest_bytes) / 250,
                  static_cast<double>(moved_bytes) / 80);
}

double estimated_ns(const Step& step) {
  if (step.is_product()) return product_ns(step);
  if (step.kind == StageKind::Solve) return solve_ns(step);
  if (step.kind == StageKind::Sort) return sort_ns(step);
  int64_t element_bytes = 0;
  int64_t widest = 1;
  for (const Operand& operand : step.all()) {
    if (operand.strides[0] != 0) element_bytes += operand.bytes;
    widest = std::max<int64_t>(widest, operand.bytes);
  }
  return static_cast<double>(step.elements) *
         ns_for_an_element(step.kernel->cost, widest, element_bytes);
}

int64_t count_tasks(const Step& step, int threads, double ns) {
  const auto knobs = knobs_of(step);
  const bool automatic = knobs.threads == Automatic;
  const double least_threaded_ns =
      knobs.threads_from_ns != 0 ? knobs.threads_from_ns : step.processor->threads_from_ns;
  if (threads == 1 || knobs.threads == Off || (automatic && ns < least_threaded_ns)) return 1;
  const int64_t task_bytes = int64_t{knobs.task_kib != 0 ? knobs.task_kib : default_task_kib} << 10;
  int64_t tasks = round_up(divide_up(step.bytes_touched, task_bytes), threads);
  if (automatic) tasks = std::min(tasks, int64_t(ns * 2 / least_threaded_ns));
  return std::min(tasks, int64_t{threads} * 256);
}

bool launch_on_cpu(Step& step, int threads) {
  Tiling& tiling = step.tiling;
  const double ns = estimated_ns(step);
  tiling.brief = is_brief(ns);
  tiling.tasks = count_tasks(step, threads, ns);
  const int64_t budget = std::min(divide_up(step.elements, tiling.tasks), largest_tile);
  if (step.kind == StageKind::Scatter) {
    launch_scatter(step, threads);
  } else if (step.variant->needs.path == Blocks) {
    launch_blocks(step, budget);
  } else if (!launch_staged(step, budget)) {
    if (must_stage(step)) return false;
    launch_direct(step, budget);
  }
  tiling.tasks = std::min(tiling.tasks, tiling.tiles);
  return true;
}

}  // namespace stride0::runtime
