// Runs the tasks of a region (region.h).
#pragma once

#include <atomic>

#include "runtime/cpu/pool.h"
#include "runtime/cpu/tile_cursor.h"
#include "runtime/plan/region.h"

namespace stride0::runtime {

/// One region in one call.
class RegionRun {
 public:
  RegionRun(const Region& region, const Addresses& addresses);
  void run_task(int64_t task);
  /// After all tasks.
  void run_seams();

 private:
  int64_t take_slot(int64_t task);

  const Region& region_;
  const Addresses& addresses_;
  std::atomic<std::uint64_t> taken_[max_threads / 64];  // a bit for each slot of local memory
};

}  // namespace stride0::runtime
