// A region is a few steps that run a block at a time: all of them on the first rows, say, and then
// on the next. What passes between them, its inner values, stays in the cache, in memory that is
// local to a task. Every reduction belongs to a region, if only to its own.
#pragma once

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

}  // namespace stride0::runtime
