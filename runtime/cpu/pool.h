// The library's own threads. They start on first use, survive no fork, and end with dlclose.
#pragma once

#include "runtime/cpu/crew.h"

namespace stride0::runtime {

/// One task's part of `count` things.
struct Share {
  std::int64_t first;
  std::int64_t count;
};
constexpr Share even_share(std::int64_t count, std::int64_t tasks, std::int64_t task) {
  if (count == tasks) return {task, 1};
  const std::int64_t extra = count % tasks;
  return {task * (count / tasks) + (task < extra ? task : extra),
          count / tasks + (task < extra ? 1 : 0)};
}

/// Returns when all tasks are done. While another caller has the pool, runs them on this thread.
void run_on_pool(const Work& work);

}  // namespace stride0::runtime
