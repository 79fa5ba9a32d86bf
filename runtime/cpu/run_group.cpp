#include "runtime/cpu/run_group.h"

#include <sched.h>

#include "runtime/cpu/prefetcher.h"
#include "runtime/cpu/run_fold.h"
#include "runtime/cpu/run_map.h"

namespace stride0::runtime {
namespace {

/// Visits a range of a group's blocks.
class BlockCursor {
 public:
  BlockCursor(const Group& group, int64_t first) : group_(group) {
    for (int cut = group.cuts - 1; cut >= 0; first /= group.counts[cut--])
      index_[cut] = first % group.counts[cut];
  }

  void advance() {
    for (int cut = group_.cuts - 1; cut >= 0 && ++index_[cut] == group_.counts[cut]; --cut)
      index_[cut] = 0;
  }

  [[nodiscard]] const Step& step(const Member& member) const {
    const int last = group_.cuts - 1;
    return last >= 0 && index_[last] + 1 == group_.counts[last] ? *member.last : *member.full;
  }

  /// From the first block, in bytes.
  [[nodiscard]] int64_t shift(const Member& member, int operand) const {
    int64_t bytes = 0;
    for (int cut = 0; cut < group_.cuts; ++cut)
      bytes +=
          member.strides[cut][operand] * index_[cut] * (cut + 1 == group_.cuts ? group_.tile : 1);
    return bytes;
  }

 private:
  const Group& group_;
  int64_t index_[most_cuts];
};

/// Has each block fetch the inputs of the next, and the outputs that are not streamed.
class BlockLookahead {
 public:
  BlockLookahead(const Group& group, const Addresses& addresses, int64_t first, Errands& errands)
      : group_(group), addresses_(addresses), next_(group, first), prefetcher_(errands.fetches) {
    for (int number = 0; group.fetches && number < std::ssize(group.members); ++number) {
      const Step& step = *group.members[number].full;
      for (int i = 0; i < (step.tiling.stream ? step.kernel->inputs : step.operand_count()); ++i)
        prefetcher_.follow(step, i, step.extents, number * max_operands + i);
    }
  }

  void advance() {
    if (!group_.fetches || prefetcher_.is_full()) return;
    next_.advance();
    prefetcher_.fetch([&](int key) {
      const Member& member = group_.members[key / max_operands];
      const int operand = key % max_operands;
      return addresses_.of(member.full->operands[operand]) + next_.shift(member, operand);
    });
  }

 private:
  const Group& group_;
  const Addresses& addresses_;
  BlockCursor next_;
  Prefetcher prefetcher_;
};

}  // namespace

GroupRun::GroupRun(const Group& group, const Addresses& addresses)
    : group_(group), addresses_(addresses) {}

/// The host's threads may be more than it said. Those that hold a slot wait for nothing.
int64_t GroupRun::take_slot(int64_t task) {
  // The same slot as in the last call, where it can be, is still in this thread's cache.
  const int64_t home = task * group_.slots / group_.tasks;
  for (int64_t turn = 0;; ++turn) {
    const int64_t slot = (home + turn) % group_.slots;
    const std::uint64_t bit = std::uint64_t{1} << slot % 64;
    if ((taken_[slot / 64].fetch_or(bit, std::memory_order_acquire) & bit) == 0) return slot;
    if (turn >= group_.slots) sched_yield();
  }
}

void GroupRun::run_task(int64_t task) {
  const bool shares_slots = group_.tasks > group_.slots;
  const int64_t slot = shares_slots ? take_slot(task) : task;
  int64_t shifts[max_operands];
  Addresses addresses = addresses_;
  addresses.local = addresses.scratch + group_.locals->place + slot * group_.slot_bytes;
  addresses.shifts = shifts;

  const auto [first, count] = group_.blocks_in_a_task == 0
                                  ? even_share(group_.blocks, group_.tasks, task)
                                  : Share{task * group_.blocks_in_a_task, group_.blocks_in_a_task};
  const int64_t blocks = std::min(count, group_.blocks - first);
  BlockCursor block(group_, first);
  Traffic traffic;
  BlockLookahead lookahead(group_, addresses, first, traffic.errands);
  for (int64_t done = 0; done < blocks; ++done, block.advance()) {
    lookahead.advance();
    for (const Member& member : group_.members) {
      const Step& step = block.step(member);
      for (int i = 0; i < step.operand_count(); ++i) shifts[i] = block.shift(member, i);
      if (member.work == nullptr) {
        run_map(step, addresses, {0, step.tiling.tiles}, traffic);
        continue;
      }
      Progress progress;
      if (member.task_strides != nullptr) {
        progress = {done * group_.tile, done + 1 == blocks};
        for (int i = 0; i < step.kernel->outputs; ++i)
          shifts[step.kernel->inputs + i] = task * member.task_strides[i];
      }
      run_fold(step, addresses, addresses.local + member.work->place, progress, traffic.errands);
    }
  }
  if (shares_slots)
    taken_[slot / 64].fetch_and(~(std::uint64_t{1} << slot % 64), std::memory_order_release);
}

}  // namespace stride0::runtime
