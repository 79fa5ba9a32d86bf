// Threads that share the tasks of one of them, their leader. Whose threads they are does not
// matter.
#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>

namespace stride0::runtime {

constexpr int max_threads = 256;

inline std::int64_t now_ns() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/// Moves this thread off that core, if it is there and may run elsewhere. Its affinity stays.
void leave_core(int core);

struct Work {
  void (*task)(void* closure, std::int64_t index);
  void* closure;
  std::int64_t count;
  int threads;  // the caller included
  bool brief;   // wakes sleeping threads only when such calls come in quick succession
};

class Crew {
 public:
  /// Returns when all tasks are done. It takes those of any helper that is not there.
  void lead(const Work& work);
  /// Until the crew is dismissed. Helpers are numbered from 1.
  void help(int self);
  void dismiss();
  /// After a fork.
  void forget_helpers() { round_ = helping_ = sleeping_ = 0; }

 private:
  void take_tasks(const Work& work, int self);
  int await_change(int seen);
  void wake_all();

  alignas(64) std::atomic<int> round_;  // odd while the work is open to helpers
  Work work_{};
  alignas(64) std::atomic<int> helping_;
  alignas(64) std::atomic<int> sleeping_;
  std::atomic<int> wakers_core_;
  std::atomic<bool> is_dismissed_;
  alignas(64) std::int64_t last_use_ns_ = 0;
  // A thread starts with its own share, so that repeated calls find their data in its cache.
  struct {
    alignas(64) std::atomic<std::int64_t> claimed;
  } shares_[max_threads];
};

}  // namespace stride0::runtime
