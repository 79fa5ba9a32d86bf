#include "runtime/run_map.h"

#include <algorithm>
#include <cstring>

#include "runtime/copy.h"
#include "runtime/integers.h"
#include "runtime/workspace.h"

namespace stride0::runtime {
namespace {

/// One block for each staged operand.
struct BlockSet {
  BlockLease lease;
  char* memory = lease.memory().data();
  char* of[max_operands];

  BlockSet(const Step& step, int first) {
    char* next = memory;
    for (int i = first; i < step.operand_count(); ++i) {
      of[i] = next;
      next += round_up(step.tiling.largest * step.operands[i].bytes + gather_slack, 64);
    }
  }
};

Box box_of(const Step& step, int operand, const TileCursor& tile) {
  return {step.rank, tile.extents, step.operands[operand].strides, step.operands[operand].bytes};
}

[[gnu::noinline]] void run_direct(const Step& step, TileCursor& tile, int64_t count) {
  KernelCall call(step);
  for (; count > 0; --count, tile.advance()) {
    call.point_at(tile);
    call.run(tile.extents, tile.first_column());
  }
}

/// The stretches of memory that the next tile will read. Without fetching them, memory would be
/// idle while a block is computed and streamed.
class Upcoming {
 public:
  Upcoming(const Step& step, const TileCursor& tile) {
    const int64_t elements = tile.elements();
    for (int i = 0; i < step.kernel->inputs; ++i) {
      const Operand& input = step.operands[i];
      int64_t span = input.bytes;
      for (int axis = 0; axis < step.rank; ++axis)
        span += input.strides[axis] * (tile.extents[axis] - 1);
      // Pieces of one tensor share a stretch; an operand that repeats is in the cache already.
      const bool shared =
          count_ > 0 && std::abs(tile.pointers[i] + span - starts_[count_ - 1]) < span;
      if (input.strides[step.rank - 1] == 0 || span > 4 * elements * input.bytes || shared)
        continue;
      starts_[count_] = tile.pointers[i] + span;
      spans_[count_++] = span;
    }
  }

  /// Requests the part between two fractions of `whole`.
  void fetch(int64_t from, int64_t to, int64_t whole) const {
    for (int i = 0; i < count_; ++i)
      for (int64_t at = spans_[i] * from / whole, end = spans_[i] * to / whole; at < end; at += 64)
        __builtin_prefetch(starts_[i] + at);
  }

 private:
  const char* starts_[max_inputs];
  int64_t spans_[max_inputs];
  int count_ = 0;
};

/// Reads and writes take turns, so that both directions of the memory bus stay busy.
void stream_while_fetching(char* target, const char* block, int64_t bytes,
                           const Upcoming& upcoming) {
  constexpr int parts = 8;
  int64_t done = 0;
  for (int part = 1; part <= parts; ++part) {
    const int64_t end = part == parts ? bytes : bytes * part / parts / 64 * 64;
    upcoming.fetch(part - 1, part, parts);
    stream_out(target + done, block + done, end - done);
    done = end;
  }
}

[[gnu::noinline]] void run_staged(const Step& step, TileCursor& tile, int64_t count) {
  const int first = step.kernel->inputs;
  BlockSet blocks(step, first);
  KernelCall call(step);
  for (; count > 0; --count, tile.advance()) {
    call.point_at(tile);
    char* const lowest =
        *std::min_element(tile.pointers + first, tile.pointers + step.operand_count());
    for (int i = first; i < step.operand_count(); ++i) {
      if (step.tiling.staging == Staging::Joint) {
        call.set_address(i, blocks.memory + (tile.pointers[i] - lowest));
        continue;
      }
      call.set_address(i, blocks.of[i]);
      int64_t stride = 1;
      for (int axis = 0; axis < step.variant->needs.rank; stride *= tile.extents[axis++])
        call.dimension(i, axis).stride = static_cast<int32_t>(stride);
    }
    call.run(tile.extents, tile.first_column());

    if (step.tiling.staging == Staging::Joint) {
      const int64_t bytes = tile.elements() * step.kernel->outputs * step.operands[first].bytes;
      if (step.tiling.stream) {
        stream_while_fetching(lowest, blocks.memory, bytes, Upcoming(step, tile));
      } else {
        std::memcpy(lowest, blocks.memory, bytes);
      }
    } else {
      if (step.tiling.stream) Upcoming(step, tile).fetch(0, 1, 1);
      for (int i = first; i < step.operand_count(); ++i)
        scatter(tile.pointers[i], blocks.of[i], box_of(step, i, tile), step.tiling.stream);
    }
  }
}

/// The general path: right for every stride and extent, with one dense kernel.
[[gnu::noinline]] void run_blocks(const Step& step, TileCursor& tile, int64_t count) {
  const int first = step.kernel->inputs;
  BlockSet blocks(step, 0);
  KernelCall call(step);
  const char* gathered_from[max_inputs] = {};
  int64_t gathered_extents[STRIDE0_MAX_RANK];
  std::fill_n(gathered_extents, step.rank, 0);
  for (; count > 0; --count, tile.advance()) {
    const int64_t elements = tile.elements();
    const int64_t padded = std::max<int64_t>(elements, step.variant->needs.columns);
    if (!std::equal(tile.extents, tile.extents + step.rank, gathered_extents)) {
      std::copy_n(tile.extents, step.rank, gathered_extents);
      std::fill_n(gathered_from, first, nullptr);
    }
    bool staged[max_operands];
    for (int i = 0; i < step.operand_count(); ++i) {
      const Box box = box_of(step, i, tile);
      staged[i] = padded > elements || !box.is_compact() ||
                  (i >= first && step.tiling.staging != Staging::None);
      call.set_address(i, staged[i] ? blocks.of[i] : tile.pointers[i]);
      // An operand that repeats from tile to tile is gathered once.
      if (i >= first || !staged[i] || gathered_from[i] == tile.pointers[i]) continue;
      gather(blocks.of[i], gathered_from[i] = tile.pointers[i], box);
      if (padded > elements)
        std::memset(blocks.of[i] + elements * box.bytes, 0, (padded - elements) * box.bytes);
    }
    const int64_t flat[max_kernel_rank] = {padded, 1, 1, 1, 1, 1};
    call.run(flat, tile.first_column());
    if (step.tiling.stream) Upcoming(step, tile).fetch(0, 1, 1);
    for (int i = first; i < step.operand_count(); ++i)
      if (staged[i])
        scatter(tile.pointers[i], blocks.of[i], box_of(step, i, tile), step.tiling.stream);
  }
}

}  // namespace

void run_map(const Step& step, const Addresses& addresses, int64_t first_tile, int64_t tiles) {
  TileCursor tile(step, addresses, first_tile);
  if (step.variant->needs.path == Blocks) {
    run_blocks(step, tile, tiles);
  } else if (step.tiling.staging != Staging::None) {
    run_staged(step, tile, tiles);
  } else {
    run_direct(step, tile, tiles);
  }
  if (step.tiling.stream) finish_streaming();
}

}  // namespace stride0::runtime
