// A group is a few steps that run a block at a time: all of them on the first rows, say, and then
// on the next. What passes between them stays in the cache, in memory that is local to a task.
// Every fold belongs to a group, if only to its own.
#pragma once

#include "runtime/plan/plan.h"

namespace stride0::runtime {

/// A group's blocks are counted along at most this many axes, its cuts.
constexpr int most_cuts = 6;

struct Member {
  Step* full;  // the step for one block
  Step* last;  // for the last block along the innermost cut, which may be smaller
  /// The bytes that each operand moves by for one position of a cut.
  int64_t* strides[most_cuts];
  Memory* work;  // of a fold
  /// The cut is this fold's reduced axis. Each task then has results of its own, which lie this far
  /// apart for each output.
  int64_t* task_strides;
};

struct Group {
  std::span<Member> members;
  int cuts;
  int64_t counts[most_cuts];  // of blocks, outermost first
  int64_t tile;               // the positions of the innermost cut in a block; of the others, one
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
