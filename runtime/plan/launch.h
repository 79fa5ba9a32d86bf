// Decides how a step runs with its variant: on how many threads, in what tiles, and whether its
// results pass through blocks in the cache.
#pragma once

#include "runtime/plan/plan.h"

namespace stride0::runtime {

/// Those of the step's variant; none are set before it has one.
decltype(stride0_variant::launch) knobs_of(const Step& step);

/// For a step with a pattern, which is `whole` or a block of it.
void choose_fetched_operands(Step& step, const Step& whole);

/// On one thread, with the operands in the cache.
double estimated_ns(const Step& step);
double ns_for_an_element(int cost, int64_t widest_bytes, int64_t moved_bytes);
/// Whether work of that length is too short to be worth waking a thread.
bool is_brief(double ns);
/// For `ns` of work, by the step's size and knobs.
int64_t count_tasks(const Step& step, int threads, double ns);

/// Completes the step's tiling, or returns false if the variant cannot run the step in place.
bool launch_on_cpu(Step& step, int threads);

}  // namespace stride0::runtime
