#include "runtime/cpu/crew.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <ctime>

namespace stride0::runtime {
namespace {

using std::int64_t;

/// Waking a thread takes tens of microseconds, so one stays up this long after its last task.
constexpr int64_t spin_ns = 100'000;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

}  // namespace

void leave_core(int core) {
  cpu_set_t allowed;
  if (sched_getcpu() != core || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

void Crew::wake_all() {
  wakers_core_.store(sched_getcpu(), std::memory_order_relaxed);
  syscall(SYS_futex, &round_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

void Crew::take_tasks(const Work& work, int self) {
  for (int turn = 0; turn < work.threads; ++turn) {
    const int owner = (self + turn) % work.threads;
    const int64_t first = work.count * owner / work.threads;
    const int64_t size = work.count * (owner + 1) / work.threads - first;
    std::atomic<int64_t>& claimed = shares_[owner].claimed;
    while (turn == 0 || claimed.load(std::memory_order_relaxed) < size) {
      const int64_t index = claimed.fetch_add(1, std::memory_order_relaxed);
      if (index < size) work.task(work.closure, first + index);
      if (index + 1 >= size) break;
    }
  }
}

int Crew::await_change(int seen) {
  const int64_t start = now_ns();
  for (int spins = 1;; ++spins) {
    const int round = round_.load();
    if (round != seen) return round;
    relax();
    if (spins % 64 != 0 || now_ns() - start < spin_ns) continue;
    ++sleeping_;
    syscall(SYS_futex, &round_, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
    --sleeping_;
    // Linux may wake a thread on its waker's core although another is idle, and does so again at
    // each wake. There, its spinning would hold up the leader.
    leave_core(wakers_core_.load(std::memory_order_relaxed));
  }
}

void Crew::help(int self) {
  for (int round = round_.load(); !is_dismissed_; round = await_change(round)) {
    if (round % 2 == 0) continue;
    ++helping_;
    if (round_.load() == round && self < work_.threads) take_tasks(work_, self);
    --helping_;
  }
}

void Crew::dismiss() {
  is_dismissed_ = true;
  round_ += 2;
  if (sleeping_ > 0) wake_all();
}

void Crew::lead(const Work& work) {
  Work shared = work;
  shared.threads = static_cast<int>(std::min<int64_t>(work.threads, work.count));
  for (int i = 0; i < shared.threads; ++i) shares_[i].claimed.store(0, std::memory_order_relaxed);
  work_ = shared;
  ++round_;
  const bool asleep = sleeping_ > 0;
  if (asleep && (!work.brief || now_ns() - last_use_ns_ < spin_ns)) wake_all();

  take_tasks(shared, 0);
  ++round_;
  for (int spins = 0; helping_ != 0; ++spins) {
    if (spins < 4096) {
      relax();
    } else {
      sched_yield();
    }
  }
  if (asleep) last_use_ns_ = now_ns();
}

}  // namespace stride0::runtime
