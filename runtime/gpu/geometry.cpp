#include "runtime/gpu/geometry.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "runtime/abi/reduction_order.h"
#include "runtime/integers.h"
#include "runtime/shapes/reduction_nest.h"

namespace stride0::runtime {
namespace {

constexpr int64_t largest_launch = 1 << 30;
constexpr int64_t run_length = 1 << usual_run_shift;
/// A launch with fewer blocks leaves a large GPU partly idle.
constexpr int64_t plenty_of_blocks = 256;

/// Each reads all the indices, so more would only wait for each other.
constexpr int64_t plenty_of_owners = 1 << 15;
constexpr int64_t plenty_of_owning_blocks = 1024;

int64_t power_of_two_from(int64_t least) { return int64_t(std::bit_ceil(uint64_t(least))); }
int64_t power_of_two_up_to(int64_t most) { return int64_t(std::bit_floor(uint64_t(most))); }

Divisor divisor_for(int64_t number) {
  if (number == 1) return {(1U << 31) + 1, 0};
  const auto shift = static_cast<uint32_t>(std::bit_width(uint64_t(number - 1)));
  return {static_cast<uint32_t>((uint64_t{1} << (31 + shift)) / number + 1), shift};
}

/// The first axis along which a thread's vector runs.
int vector_axis(const stride0_grid& grid, const Step& step) {
  return grid.form == GridForm::Rows ? 0 : step.reduction.axes;
}

/// Whether every vector lies in one stretch of the operand, and starts at an aligned address.
bool takes_vectors(const stride0_variant& variant, const Step& step, const Operand& operand,
                   const DLTensor* const* tensors) {
  const stride0_grid& grid = variant.grid;
  const bool is_joint = variant.needs.path == Interleaving && &operand == step.outputs().data();
  const int bytes = operand.bytes * (is_joint ? step.kernel->outputs : 1);
  const int alignment = wide_alignment(bytes * grid.vector);
  const int first = vector_axis(grid, step);
  int end = first;
  int64_t stretch = 1;
  while (end < step.rank && operand.strides[end] == stretch * bytes) stretch *= step.extents[end++];
  if (end < step.rank && stretch % grid.vector != 0) return false;
  for (int axis = 0; axis < step.rank; ++axis)
    if ((axis < first || axis >= end) && step.extents[axis] > 1 &&
        operand.strides[axis] % alignment != 0)
      return false;
  int64_t address = operand.offset;
  if (operand.memory->kind == Memory::Tensor && tensors != nullptr)
    address += reinterpret_cast<intptr_t>(first_element(*tensors[operand.memory->tensor]));
  return address % alignment == 0;
}

int64_t parts_of(const Step& step) {
  return step.reduction.part == 0 ? 1 : divide_up(reduction_length(step), step.reduction.part);
}

/// Writes the divisors and terms of an index over `count` of the tile's axes from `first` on, at
/// `slot` and the `room - 1` places after it. Gives the number of positions.
int64_t describe_axes(const Step& step, const int64_t* extents, int first, int count, int slot,
                      int room, GridCall& call) {
  int64_t positions = 1;
  for (int axis = 0; axis < room; ++axis) {
    const bool exists = axis < count;
    call.spans[slot + axis] = divisor_for(exists ? positions : 1);
    for (int i = 0; i < step.operand_count(); ++i) {
      const int64_t* const strides = step.operands[i].strides + first;
      int64_t term = exists ? strides[axis] : 0;
      if (exists && axis > 0) term -= strides[axis - 1] * extents[first + axis - 1];
      call.operands[i].terms[slot + axis] =
          term >> std::countr_zero(uint32_t(step.operands[i].bytes));
    }
    if (exists) positions *= extents[first + axis];
  }
  return positions;
}

void describe_elements(const Step& step, const TileCursor& tile, Launch& launch) {
  const stride0_variant& variant = *step.variant;
  const int rank = variant.needs.rank;
  launch.call.count =
      describe_axes(step, tile.extents, 0, std::min(step.rank, rank), 0, rank, launch.call);
  const int64_t vectors = launch.call.count / variant.grid.vector;
  launch.blocks = divide_up(vectors, int64_t{variant.grid.threads} * variant.grid.unroll);
}

void describe_tiles(const Step& step, const TileCursor& tile, Launch& launch) {
  const auto& needs = step.variant->needs;
  int64_t extents[max_kernel_rank];
  std::copy_n(tile.extents, max_kernel_rank, extents);
  extents[0] = divide_up(extents[0], needs.columns);
  extents[1] = divide_up(extents[1], needs.rows);
  // The same step, but with a position for each tile.
  Step coarse = step;
  Operand operands[max_operands];
  int64_t strides[max_operands][max_kernel_rank];
  coarse.operands = operands;
  for (int i = 0; i < step.operand_count(); ++i) {
    const Operand& own = operands[i] = step.operands[i];
    std::copy_n(own.strides, max_kernel_rank, strides[i]);
    for (const int axis : {0, 1}) {
      launch.call.operands[i].terms[max_kernel_rank + axis] = own.strides[axis] / own.bytes;
      strides[i][axis] *= axis == 0 ? needs.columns : needs.rows;
    }
    operands[i].strides = strides[i];
  }
  launch.blocks = launch.call.count = describe_axes(
      coarse, extents, 0, std::min(step.rank, needs.rank), 0, max_kernel_rank, launch.call);
}

void describe_rows(const stride0_grid& grid, Launch& launch) {
  GridCall& call = launch.call;
  const int64_t lanes = std::min<int64_t>(power_of_two_up_to(call.length), most_lanes);
  call.across = lanes / grid.vector;
  call.runs = divide_up(call.length / lanes, run_length);
  const uint32_t team = call.across * call.runs;
  const uint32_t in_whole_warps = warp_threads / std::gcd(team, warp_threads);
  call.teams = std::max(grid.threads / team / in_whole_warps, 1U) * in_whole_warps;
  launch.threads = team * call.teams;
  launch.blocks = divide_up(call.count, call.teams);
}

void describe_columns(const Step& step, const stride0_grid& grid, Launch& launch) {
  GridCall& call = launch.call;
  const int64_t vectors = call.count / grid.vector;
  call.runs = divide_up(step.reduction.part != 0 ? step.reduction.part : call.length, run_length);
  call.across = std::min(power_of_two_up_to(grid.threads / call.runs), vectors);
  call.blocks = divide_up(vectors, call.across);
  call.part_stride = step.elements / call.length;
  launch.threads = call.across * call.runs;
  launch.blocks = call.blocks * parts_of(step);
}

/// A block's tile is as long as the columns, or else has enough of them for whole cache sectors.
void describe_sequence(const stride0_grid& grid, Launch& launch) {
  GridCall& call = launch.call;
  const int64_t tile = int64_t{grid.threads} * grid.unroll;
  const int64_t columns =
      std::max({tile / power_of_two_from(call.length),
                std::min<int64_t>(power_of_two_from(call.count / plenty_of_blocks), warp_threads),
                std::min<int64_t>(power_of_two_from(call.count), 8)});
  call.across = std::min<int64_t>(columns, grid.threads);
  launch.blocks = divide_up(call.count, call.across);
}

void describe_reduction(const Step& step, const TileCursor& tile, Launch& launch) {
  GridCall& call = launch.call;
  const stride0_grid& grid = step.variant->grid;
  const int reduced = step.reduction.axes;
  call.count =
      describe_axes(step, tile.extents, reduced, std::min(step.rank - reduced, most_kept_axes), 0,
                    most_kept_axes, call);
  call.length =
      describe_axes(step, tile.extents, 0, reduced, most_kept_axes, most_reduced_axes, call);
  call.pairwise = step.reduction.run_shift == 0 ? 1 : 0;
  call.runs = call.blocks = 1;
  if (grid.form == GridForm::Rows) describe_rows(grid, launch);
  if (grid.form == GridForm::Columns) describe_columns(step, grid, launch);
  if (grid.form == GridForm::Sequence) describe_sequence(grid, launch);
  call.by_runs = divisor_for(call.runs);
  call.by_across = divisor_for(call.across);
  call.by_blocks = divisor_for(call.blocks);
}

/// The positions of a scatter that may meet each other.
int64_t meeting_positions(const Step& step) {
  int64_t positions = 1;
  for (int axis = 0; axis < step.rank; ++axis)
    if (step.outputs()[0].strides[axis] == 0) positions *= step.extents[axis];
  return positions;
}

/// The columns that have one index for each position, so that a block can take them together.
int64_t columns_of_an_index(const Step& step, const int64_t* extents) {
  return step.outputs()[0].strides[0] != 0 ? extents[0] : 1;
}

void describe_owner_blocks(const Step& step, const TileCursor& tile, Launch& launch) {
  GridCall& call = launch.call;
  const int64_t columns = call.extents[0] = columns_of_an_index(step, tile.extents);
  call.across = std::min<int64_t>(power_of_two_from(columns), launch.threads);
  call.teams = launch.threads / call.across;
  call.blocks = divide_up(columns, call.across);
  const int64_t for_a_share = call.count / columns * call.blocks;
  call.runs = std::clamp<int64_t>(plenty_of_owning_blocks / for_a_share, 1,
                                  divide_up(call.length, call.teams));
  call.by_runs = divisor_for(call.runs);
  call.by_across = divisor_for(call.across);
  call.by_blocks = divisor_for(call.blocks);
  launch.blocks = for_a_share * call.runs;
}

void describe_owners(const Step& step, const TileCursor& tile, Launch& launch) {
  // The same step, with the axes along which positions may meet in front.
  const int rank = step.variant->needs.rank;
  Step sorted = step;
  Operand operands[max_operands];
  int64_t strides[max_operands][max_kernel_rank];
  int64_t extents[max_kernel_rank];
  sorted.operands = operands;
  int next = 0;
  const auto take = [&](bool meets) {
    for (int axis = 0; axis < rank; ++axis) {
      if ((step.outputs()[0].strides[axis] == 0) != meets) continue;
      for (int i = 0; i < step.operand_count(); ++i)
        strides[i][next] = step.operands[i].strides[axis];
      extents[next++] = tile.extents[axis];
    }
    return next;
  };
  const int meeting = take(true);
  take(false);
  for (int i = 0; i < step.operand_count(); ++i)
    (operands[i] = step.operands[i]).strides = strides[i];

  GridCall& call = launch.call;
  call.count = describe_axes(sorted, extents, meeting, rank - meeting, 0, most_kept_axes, call);
  call.length = describe_axes(sorted, extents, 0, meeting, most_kept_axes, most_reduced_axes, call);
  if (step.variant->grid.form == GridForm::OwnerBlocks)
    return describe_owner_blocks(step, tile, launch);
  call.runs = power_of_two_up_to(
      std::clamp<int64_t>(plenty_of_owners / call.count, 1, divide_up(call.length, 4)));
  call.by_across = divisor_for(call.count);
  launch.blocks = divide_up(int64_t{call.count} * call.runs, launch.threads);
}

/// The most positions of an axis at which a map's 32-bit offsets stay in range.
int64_t within_reach(const Step& step, int axis) {
  int64_t longest = 1;
  for (const Operand& operand : step.all())
    longest = std::max(longest, std::abs(operand.strides[axis]) / operand.bytes);
  return std::max<int64_t>(INT32_MAX / std::min(step.rank, max_kernel_rank) / longest, 1);
}

}  // namespace

bool suits_grid(const stride0_variant& variant, const Step& step, const DLTensor* const* tensors) {
  const stride0_grid& grid = variant.grid;
  if (step.reduction.axes == 0 &&
      (step.extents[0] < variant.needs.columns || step.extents[1] < variant.needs.rows))
    return false;
  // With few indices, or many lists of them, a thread for each column does less.
  if (grid.form == GridForm::OwnerBlocks) {
    const int64_t meeting = meeting_positions(step);
    return meeting >= 2 * warp_threads &&
           step.elements / meeting / columns_of_an_index(step, step.extents) <=
               4 * plenty_of_owning_blocks;
  }
  if (grid.wide == 0) return true;
  const int64_t row =
      grid.form == GridForm::Rows ? reduction_length(step) : step.extents[step.reduction.axes];
  if (grid.flat ? step.elements < grid.vector : row % grid.vector != 0) return false;
  for (int i = 0; i < step.operand_count(); ++i)
    if ((grid.wide >> i & 1) != 0 && !takes_vectors(variant, step, step.operands[i], tensors))
      return false;
  return true;
}

bool cut_into_launches(Step& step) {
  const stride0_variant& variant = *step.variant;
  const int first = step.reduction.axes;
  const int end = first + (first > 0 ? most_kept_axes : variant.needs.rank);
  const int64_t grain = variant.grid.vector;
  Tiling& tiling = step.tiling;
  tiling.tiles = tiling.tasks = 1;
  int64_t positions = 1;
  for (int axis = 0; axis < std::max(step.rank, max_kernel_rank); ++axis) {
    const int64_t extent = step.extents[axis];
    int64_t most = std::max<int64_t>(largest_launch / parts_of(step) / positions, 1);
    if (first == 0) most = std::min(most, within_reach(step, axis));
    if (axis >= end || tiling.tiles > 1) most = 1;
    if (most < extent && most >= 64) most -= most % 64;
    const int64_t tile = tiling.extents[axis] = axis < first ? extent : std::min(extent, most);
    tiling.counts[axis] = divide_up(extent, tile);
    tiling.tiles *= tiling.counts[axis];
    if (axis < first) continue;
    // Each launch must be made of whole vectors.
    if (tile < extent && variant.grid.form != GridForm::Rows &&
        (positions * tile % grain != 0 || positions * extent % grain != 0))
      return false;
    positions *= tile;
  }
  return true;
}

void describe_launch(const Step& step, const TileCursor& tile, Launch& launch) {
  const stride0_variant& variant = *step.variant;
  GridCall& call = launch.call;
  launch.operands = step.operand_count();
  launch.threads = variant.grid.threads;
  std::memset(&call, 0, grid_call_bytes(launch.operands));
  variant.code(static_cast<void*>(&launch.text), nullptr);
  for (int i = 0; i < launch.operands; ++i) {
    const Operand& operand = step.operands[i];
    if (operand.memory->kind == Memory::Immediate) {
      call.operands[i].value = operand.offset;
    } else if (operand.memory->kind == Memory::Counter) {
      call.operands[i].value = reinterpret_cast<intptr_t>(tile.pointers[i]) / operand.bytes;
    } else {
      call.operands[i].address = tile.pointers[i];
    }
  }
  if (step.reduction.axes > 0) return describe_reduction(step, tile, launch);
  if (variant.grid.form == GridForm::Owners || variant.grid.form == GridForm::OwnerBlocks)
    return describe_owners(step, tile, launch);
  call.first = tile.first_column();
  std::copy_n(tile.extents, 2, call.extents);
  (variant.grid.form == GridForm::Tiles ? describe_tiles : describe_elements)(step, tile, launch);
}

}  // namespace stride0::runtime
