// The library's own threads. They start on first use, survive no fork, and end with dlclose.
#pragma once

#include <cstdint>

namespace stride0::runtime {

constexpr int max_threads = 256;

struct Work {
  void (*task)(void* closure, std::int64_t index);
  void* closure;
  std::int64_t count;
  int threads;  // the caller included
  bool brief;   // wakes sleeping threads only when such calls come in quick succession
};

/// Returns when all tasks are done. While another caller has the pool, runs them on this thread.
void run_on_pool(const Work& work);

}  // namespace stride0::runtime
