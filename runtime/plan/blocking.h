// Sizes the blocks and tasks of a region, and plans the steps that run one block.
#pragma once

#include "runtime/plan/cutting.h"

namespace stride0::runtime {

/// Where a map writes only a part of each short row: the bytes of those rows. Else 0.
int64_t shared_bytes(const Step& step);

/// How many cuts it takes for blocks that are small enough, and enough for the threads.
int needed_cuts(const Request& request, const Cutting& cutting, bool of_any_size = false);

/// Whether the blocks can keep the threads busy, where the work is worth threads.
bool can_balance(const Request& request, const Cutting& cutting);

/// Whether the smallest block that reads memory well stays in the cache.
bool blocks_fit_the_cache(const Cutting& cutting);

/// Makes `step` a copy with arrays of its own, which have room for one more axis.
Step& copy_step(Planner& planner, const Step& whole, Step& step);

/// Completes the step of a block.
void launch_block(Planner& planner, const Member& member, Step& step, const Step& whole);

/// Gives the steps their region. Steps that must follow it are put behind `*followers`.
void make_region(Planner& planner, Cutting& cutting, std::span<Step* const> in_order,
                 Step** followers);

}  // namespace stride0::runtime
