#include "runtime/cpu/run_map.h"

#include <algorithm>
#include <cstring>

#include "runtime/cpu/copy.h"
#include "runtime/cpu/prefetcher.h"
#include "runtime/integers.h"

namespace stride0::runtime {
namespace {

/// Calls a variant's code on one tile after another.
class TileCall {
 public:
  TileCall(const Step& step, const TileCursor& tile) : step_(step) {
    call_.cancel = tile.cancel;
    for (int i = 0; i < step.operand_count(); ++i)
      std::copy_n(step.operands[i].strides, max_kernel_rank, call_.operands[i].strides);
  }

  KernelCall::Operand& operator[](int operand) { return call_.operands[operand]; }
  void point_at(const TileCursor& tile) {
    for (int i = 0; i < step_.operand_count(); ++i) call_.operands[i].address = tile.pointers[i];
  }

  void run(const int64_t* extents, int64_t first_column, Transfers* transfers) {
    std::copy_n(extents, max_kernel_rank, call_.extents);
    call_.position = first_column;
    step_.variant->code(&call_, transfers);
  }

 private:
  const Step& step_;
  KernelCall call_;
};

/// One block for each staged operand.
struct BlockSet {
  char* of[max_operands];

  BlockSet(const Step& step, int first, char* next) {
    for (int i = first; i < step.operand_count(); ++i) {
      of[i] = next;
      next += round_up(step.tiling.largest * step.operands[i].bytes + gather_slack, 64);
    }
  }
};

Box box_of(const Step& step, int operand, const TileCursor& tile) {
  return {step.rank, tile.extents, step.operands[operand].strides, step.operands[operand].bytes};
}

/// Has each tile fetch the inputs of the next. A region does that for whole blocks instead.
class Lookahead {
 public:
  Lookahead(const Step& step, const TileCursor& tile, Transfers& transfers)
      : prefetcher_(transfers.fetches) {
    if (step.region != nullptr || std::ranges::none_of(step.all(), &Operand::is_fetched)) return;
    next_.emplace(tile);
    for (int i = 0; i < (step.tiling.fetches ? step.operand_count() : step.kernel->inputs); ++i)
      prefetcher_.follow(step, i, step.tiling.extents, i);
  }

  void advance() {
    if (!next_) return;
    next_->advance();
    prefetcher_.fetch([&](int input) { return next_->pointers[input]; });
  }

 private:
  std::optional<TileCursor> next_;
  Prefetcher prefetcher_;
};

[[gnu::noinline]] void run_direct(const Step& step, TileCursor& tile, int64_t count,
                                  Traffic& traffic) {
  TileCall call(step, tile);
  for (;; tile.advance()) {
    call.point_at(tile);
    call.run(tile.extents, tile.first_column(), traffic.transfers.if_any());
    if (--count == 0) return;
  }
}

[[gnu::noinline]] void run_fetching(const Step& step, TileCursor& tile, int64_t count,
                                    Traffic& traffic) {
  TileCall call(step, tile);
  Lookahead lookahead(step, tile, traffic.transfers);
  for (; count > 0; --count, tile.advance()) {
    call.point_at(tile);
    lookahead.advance();
    call.run(tile.extents, tile.first_column(), traffic.transfers.if_any());
  }
}

[[gnu::noinline]] void run_staged(const Step& step, TileCursor& tile, int64_t count,
                                  Traffic& traffic) {
  const int first = step.kernel->inputs;
  const bool joint = step.tiling.staging == Staging::Joint;
  const bool is_paced = step.tiling.stream && !step.tiling.bursts;
  Streamer& streamer = traffic.streamer;
  TileCall call(step, tile);
  Lookahead lookahead(step, tile, traffic.transfers);
  for (; count > 0; --count, tile.advance()) {
    char* const memory = is_paced ? streamer.free_half() : streamer.whole_memory();
    const BlockSet blocks(step, first, memory);
    char* const lowest =
        *std::min_element(tile.pointers + first, tile.pointers + step.operand_count());
    call.point_at(tile);
    for (int i = first; i < step.operand_count(); ++i) {
      call[i].address = joint ? memory + (tile.pointers[i] - lowest) : blocks.of[i];
      if (joint) continue;
      int64_t stride = step.operands[i].bytes;
      for (int axis = 0; axis < step.variant->needs.rank; stride *= tile.extents[axis++])
        call[i].strides[axis] = stride;
    }
    lookahead.advance();
    call.run(tile.extents, tile.first_column(), traffic.transfers.if_any());

    const int64_t joint_bytes = tile.elements() * step.kernel->outputs * step.operands[first].bytes;
    if (is_paced) {
      streamer.turn();
      if (joint) streamer.add(lowest, memory, joint_bytes);
      for (int i = first; i < step.operand_count() && !joint; ++i)
        streamer.add(tile.pointers[i], blocks.of[i], box_of(step, i, tile));
      streamer.start();
    } else if (!joint) {
      for (int i = first; i < step.operand_count(); ++i)
        scatter(tile.pointers[i], blocks.of[i], box_of(step, i, tile), step.tiling.stream);
    } else if (step.tiling.stream) {
      stream_out(lowest, memory, joint_bytes);
    } else {
      std::memcpy(lowest, memory, joint_bytes);
    }
  }
}

/// The general path: right for every stride and extent, with one dense kernel.
[[gnu::noinline]] void run_blocks(const Step& step, TileCursor& tile, int64_t count,
                                  Traffic& traffic) {
  const int first = step.kernel->inputs;
  const BlockSet blocks(step, 0, traffic.streamer.whole_memory());
  TileCall call(step, tile);
  Lookahead lookahead(step, tile, traffic.transfers);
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
      call[i].address = staged[i] ? blocks.of[i] : tile.pointers[i];
      // An operand that repeats from tile to tile is gathered once.
      if (i >= first || !staged[i] || gathered_from[i] == tile.pointers[i]) continue;
      gather(blocks.of[i], gathered_from[i] = tile.pointers[i], box);
      if (padded > elements)
        std::memset(blocks.of[i] + elements * box.bytes, 0, (padded - elements) * box.bytes);
    }
    const int64_t flat[max_kernel_rank] = {padded, 1, 1, 1, 1, 1};
    lookahead.advance();
    call.run(flat, tile.first_column(), traffic.transfers.if_any());
    for (int i = first; i < step.operand_count(); ++i)
      if (staged[i])
        scatter(tile.pointers[i], blocks.of[i], box_of(step, i, tile), step.tiling.stream);
  }
}

}  // namespace

void run_map(const Step& step, const Addresses& addresses, Share tiles, Traffic& traffic) {
  TileCursor tile(step, addresses, tiles.first);
  if (step.variant->needs.path == Blocks) {
    run_blocks(step, tile, tiles.count, traffic);
  } else if (step.tiling.staging != Staging::None) {
    run_staged(step, tile, tiles.count, traffic);
  } else if (step.tiling.fetches) {
    run_fetching(step, tile, tiles.count, traffic);
  } else {
    run_direct(step, tile, tiles.count, traffic);
  }
}

}  // namespace stride0::runtime
