#include "runtime/execute.h"

#include <algorithm>
#include <cstring>

#include "runtime/copy.h"
#include "runtime/integers.h"
#include "runtime/machine.h"
#include "runtime/pool.h"

namespace stride0::runtime {
namespace {

/// One block for each staged operand.
struct BlockSet {
  alignas(64) char memory[block_memory + int64_t{64} * max_operands];
  char* of[max_operands];

  BlockSet(const Step& step, int first) {
    char* next = memory;
    for (int i = first; i < step.operand_count(); ++i) {
      of[i] = next;
      next += round_up(step.block_elements * step.operands[i].bytes + gather_slack, 64);
    }
  }
};

Box box_of(const Step& step, int operand, const TileCursor& tile) {
  return {step.rank, tile.extents, step.operands[operand].strides, step.operands[operand].bytes};
}

void run_direct(const Step& step, TileCursor& tile, int64_t count) {
  KernelCall call(step);
  for (; count > 0; --count, tile.advance()) {
    call.point_at(tile);
    call.run(tile.extents, tile.first_column());
  }
}

/// Memory is idle while a block is computed and streamed, unless the next one is on its way.
void prefetch_following(const Step& step, const TileCursor& tile, int64_t elements) {
  for (int i = 0; i < step.kernel->inputs; ++i) {
    const Operand& input = step.operands[i];
    const int64_t bytes = elements * input.bytes;
    if (input.strides[step.rank - 1] == 0 || !box_of(step, i, tile).is_compact()) continue;
    for (int64_t at = bytes; at < 2 * bytes; at += 64) __builtin_prefetch(tile.pointers[i] + at);
  }
}

[[gnu::noinline]] void run_staged(const Step& step, TileCursor& tile, int64_t count) {
  const int first = step.kernel->inputs;
  BlockSet blocks(step, first);
  KernelCall call(step);
  for (; count > 0; --count, tile.advance()) {
    call.point_at(tile);
    char* const lowest = *std::min_element(tile.pointers + first, tile.pointers + step.operand_count());
    for (int i = first; i < step.operand_count(); ++i) {
      if (step.staging == Staging::Joint) {
        call.set_address(i, blocks.memory + (tile.pointers[i] - lowest));
        continue;
      }
      call.set_address(i, blocks.of[i]);
      int64_t stride = 1;
      for (int axis = 0; axis < step.variant->rank; stride *= tile.extents[axis++])
        call.dimension(i, axis).stride = static_cast<int32_t>(stride);
    }
    call.run(tile.extents, tile.first_column());

    const int64_t elements = tile.elements();
    if (step.stream) prefetch_following(step, tile, elements);
    if (step.staging == Staging::Joint) {
      const int64_t bytes = elements * step.kernel->outputs * step.operands[first].bytes;
      if (step.stream) {
        stream_out(lowest, blocks.memory, bytes);
      } else {
        std::memcpy(lowest, blocks.memory, bytes);
      }
    } else {
      for (int i = first; i < step.operand_count(); ++i)
        scatter(tile.pointers[i], blocks.of[i], box_of(step, i, tile), step.stream);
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
    const int64_t padded = std::max<int64_t>(elements, step.variant->columns);
    if (!std::equal(tile.extents, tile.extents + step.rank, gathered_extents)) {
      std::copy_n(tile.extents, step.rank, gathered_extents);
      std::fill_n(gathered_from, first, nullptr);
    }
    bool staged[max_operands];
    for (int i = 0; i < step.operand_count(); ++i) {
      const Box box = box_of(step, i, tile);
      staged[i] = padded > elements || !box.is_compact() || (i >= first && step.staging != Staging::None);
      call.set_address(i, staged[i] ? blocks.of[i] : tile.pointers[i]);
      // An operand that repeats from tile to tile is gathered once.
      if (i >= first || !staged[i] || gathered_from[i] == tile.pointers[i]) continue;
      gather(blocks.of[i], gathered_from[i] = tile.pointers[i], box);
      if (padded > elements) std::memset(blocks.of[i] + elements * box.bytes, 0, (padded - elements) * box.bytes);
    }
    const int64_t flat[max_kernel_rank] = {padded, 1, 1, 1, 1, 1};
    call.run(flat, tile.first_column());
    if (step.stream) prefetch_following(step, tile, elements);
    for (int i = first; i < step.operand_count(); ++i)
      if (staged[i]) scatter(tile.pointers[i], blocks.of[i], box_of(step, i, tile), step.stream);
  }
}

struct Job {
  const Step& step;
  Bases bases;

  static void run_task(void* closure, int64_t task) {
    const auto& [step, bases] = *static_cast<const Job*>(closure);
    int64_t first = 0;
    int64_t count = step.tile_count;
    if (step.tasks > 1) {
      const int64_t extra = count % step.tasks;
      first = task * (count / step.tasks) + std::min(task, extra);
      count = count / step.tasks + (task < extra ? 1 : 0);
    }
    const DefaultFloatEnvironment environment;
    TileCursor tile(step, bases, first);
    if (step.variant->path == Blocks) {
      run_blocks(step, tile, count);
    } else if (step.staging != Staging::None) {
      run_staged(step, tile, count);
    } else {
      run_direct(step, tile, count);
    }
    if (step.stream) finish_streaming();
  }
};

}  // namespace

Status execute_on_cpu(const stride0_function& function, const Plan& plan, char** bases,
                      const stride0_options& options) {
  alignas(64) char small_scratch[16 << 10];
  const bool large = plan.scratch_bytes > std::ssize(small_scratch);
  char* const scratch = large ? static_cast<char*>(std::aligned_alloc(256, plan.scratch_bytes)) : small_scratch;
  if (scratch == nullptr)
    return fail(OutOfMemory, "cannot allocate %lld bytes for intermediate values",
                static_cast<long long>(plan.scratch_bytes));
  bases[scratch_source] = scratch;
  bases[constant_source] = static_cast<char*>(const_cast<void*>(function.constants));
  for (const Upload* upload = plan.uploads; upload != nullptr; upload = upload->next)
    std::memcpy(scratch + upload->offset, upload->values.data(), upload->values.size_bytes());

  for (const Step* step = plan.steps; step != nullptr; step = step->next) {
    Job job{*step, bases};
    if (step->tasks == 1) {
      Job::run_task(&job, 0);
    } else if (options.parallel_for != nullptr) {
      options.parallel_for(options.parallel_context, step->tasks, Job::run_task, &job);
    } else {
      run_on_pool({Job::run_task, &job, step->tasks, options.threads, step->brief});
    }
  }
  if (large) std::free(scratch);
  bases[scratch_source] = nullptr;
  return Done;
}

}  // namespace stride0::runtime
