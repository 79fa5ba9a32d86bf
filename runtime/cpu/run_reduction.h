// Runs a reduction or a scan on one thread. Threads come from its region (region.h).
#pragma once

#include "runtime/abi/transfers.h"
#include "runtime/cpu/tile_cursor.h"
#include "runtime/plan/planner.h"

namespace stride0::runtime {

/// Cuts a step into the calls of its variant's code, and gives the bytes of working memory that
/// they need. Together with later steps that continue it, it takes up to `length` positions.
int64_t launch_reduction(Step& step, int64_t length, bool continued);

/// Where a column reduction stands, if several steps continue each other.
struct Progress {
  int64_t position = 0;
  bool finishes = true;
};

void run_reduction(const Step& step, const Addresses& addresses, char* work, Progress progress,
                   Transfers& transfers);

}  // namespace stride0::runtime
