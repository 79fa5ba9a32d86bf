// A region is a few steps that run a block at a time: all of them on the first rows, say, and then
// on the next. What passes between them, its inner values, stays in the cache, in memory that is
// local to a task. Every reduction belongs to a region, if only to its own.
#pragma once

#include "runtime/abi/stage.h"
#include "runtime/plan/plan.h"
#include "runtime/plan/sweep.h"

namespace stride0::runtime {

/// A region's blocks are counted along at most this many axes, its cuts.
constexpr int most_cuts = 6;

/// A member's step for the blocks with so many positions of the innermost cut.
struct BlockStep {
  BlockStep* next;
  int64_t rows;
  int64_t count;  // of such blocks, in a sweep's region
  Step step;
};

struct Member {
  BlockStep* blocks;  // the commonest first
  /// The bytes that each operand moves by for one position of a cut.
  int64_t* strides[most_cuts];
  Memory* work;  // of a reduction
  /// The cut is this reduction's reduced axis. Each task then has results of its own, which lie
  /// this far apart for each output.
  int64_t* task_strides;

  [[nodiscard]] const Step& step_for(int64_t rows) const {
    const BlockStep* block = blocks;
    while (block->rows != rows) block = block->next;
    return block->step;
  }
};

/// Rows of a member that no sweep runs.
struct Seam {
  int member;
  Range rows;
};

struct Region {
  std::span<Member> members;
  /// If its blocks need rows of their neighbours. Its time is then the only cut.
  const SweepPlan* sweep;
  bool restarts;                // each block is a sweep of its own, and not each task
  std::span<const Seam> seams;  // in the order in which they run
  int cuts;
  int64_t extents[most_cuts];  // outermost first
  int64_t tile;                // the positions of the innermost cut in a block; of the others, one
  int64_t blocks;

  int64_t tasks;
  int64_t blocks_in_a_task;  // 0: as even as they divide
  bool brief;
  bool fetches;  // each block fetches the operands of the next

  /// The local memory of all tasks that run at once.
  Memory* locals;
  int64_t slots;
  int64_t slot_bytes;
};

/// Visits the steps whose variants run: for a region, those of its blocks. It also says whether a
/// step's code may be given transfers.
template <typename Visit>
void for_each_launched_step(const Plan& plan, Visit visit) {
  const auto has_transfers = [](const Step& step) {
    return step.tiling.stream || step.tiling.fetches;
  };
  for (const Step* step = plan.steps; step != nullptr; step = step->next) {
    // On a CPU, the runtime's own code sorts.
    if (!has_a_kernel(step->kind) ||
        (step->kind == StageKind::Sort && step->variant->grid.threads == 0))
      continue;
    const Region* const region = step->region;
    if (region == nullptr) visit(*step, has_transfers(*step));
    if (region == nullptr || (step->next != nullptr && step->next->region == region)) continue;
    const auto for_each_block = [&](auto take) {
      for (const Member& member : region->members)
        for (const BlockStep* block = member.blocks; block != nullptr; block = block->next)
          take(block->step);
    };
    // One member's transfers go on during the others.
    bool any = region->fetches;
    for_each_block([&](const Step& own) { any = any || has_transfers(own); });
    for_each_block([&](const Step& own) { visit(own, any); });
  }
}

}  // namespace stride0::runtime
