#include "autotune/measure/cores.h"

#include "runtime/cpu/pool.h"
#include "runtime/machine.h"

namespace stride0 {
namespace {

using runtime::now_ns;
using std::int64_t;

template <typename Task>
void run_on_every_thread(Task task) {
  const int threads = runtime::machine().threads;
  runtime::run_on_pool({.task = [](void* own, int64_t) { (*static_cast<Task*>(own))(); },
                        .closure = &task,
                        .count = threads,
                        .threads = threads});
}

/// Each thread watches the clock for longer than the system lets one of several run.
double share_of_time_lost() {
  constexpr int64_t watch_ns = 12'000'000;
  constexpr int64_t least_gap_ns = 50'000;
  std::atomic<int64_t> had = 0;
  const int64_t end = now_ns() + watch_ns;
  run_on_every_thread([&] {
    int64_t own = 0;
    for (int64_t last = now_ns(), now = last; last < end; last = now)
      if (now = now_ns(); now - last < least_gap_ns) own += now - last;
    had += own;
  });
  return 1 - static_cast<double>(had) / static_cast<double>(watch_ns * runtime::machine().threads);
}

}  // namespace

void spread_the_threads() {
  constexpr int64_t patience_ns = 40'000'000;
  constexpr int64_t meeting_ns = 300'000;
  for (const int64_t start = now_ns(); now_ns() - start < patience_ns;) {
    std::atomic<int> missing = runtime::machine().threads;
    std::atomic<bool> is_complete = true;
    const int64_t end = now_ns() + meeting_ns;
    run_on_every_thread([&] {
      for (--missing; missing > 0 && is_complete;)
        if (now_ns() > end) is_complete = false;
    });
    if (is_complete) return;
  }
}

bool is_machine_busy() {
  constexpr double most_lost = 0.1;
  for (int attempt = 0; attempt < 3; ++attempt)
    if (share_of_time_lost() < most_lost) return false;
  return true;
}

}  // namespace stride0
