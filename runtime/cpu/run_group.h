// Runs the tasks of a group (group.h).
#pragma once

#include <atomic>

#include "runtime/cpu/kernel_call.h"
#include "runtime/cpu/pool.h"
#include "runtime/plan/group.h"

namespace stride0::runtime {

/// One group in one call.
class GroupRun {
 public:
  GroupRun(const Group& group, const Addresses& addresses);
  void run_task(int64_t task);

 private:
  int64_t take_slot(int64_t task);

  const Group& group_;
  const Addresses& addresses_;
  std::atomic<std::uint64_t> taken_[max_threads / 64];  // a bit for each slot of local memory
};

}  // namespace stride0::runtime
