// Runs a reduction or a scan on one thread. Threads come from its region (region.h).
#pragma once

#include "runtime/cpu/kernel_call.h"
#include "runtime/plan/planner.h"

namespace stride0::runtime {

/// Cuts a step into the calls of its variant's code, and gives the bytes of working memory that
/// they need. Together with later steps that continue it, it takes up to `length` positions.
int64_t launch_fold(Step& step, int64_t length, bool continued);

/// Where a column fold stands, if several steps continue each other.
struct Progress {
  int64_t position = 0;
  bool finishes = true;
};

void run_fold(const Step& step, const Addresses& addresses, char* work, Progress progress,
              Errands& errands);

}  // namespace stride0::runtime
