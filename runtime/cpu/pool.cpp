#include "runtime/cpu/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <csignal>
#include <ctime>

namespace stride0::runtime {
namespace {

using std::int64_t;

/// Waking a thread takes tens of microseconds, so one stays up this long after its last task.
constexpr int64_t spin_ns = 100'000;

struct Pool {
  alignas(64) std::atomic<int> round;  // odd while the work is open to helpers
  Work work;
  alignas(64) std::atomic<int> helping;
  alignas(64) std::atomic<int> sleeping;
  std::atomic<bool> stopping;
  alignas(64) std::atomic<bool> taken;
  int started;
  int64_t last_use_ns;
  pthread_t threads[max_threads];
  // A thread starts with its own share, so that repeated calls find their data in its cache.
  struct {
    alignas(64) std::atomic<int64_t> claimed;
  } shares[max_threads];
};
Pool pool;

int64_t now_ns() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

void wake_all() {
  syscall(SYS_futex, &pool.round, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

void take_tasks(const Work& work, int self) {
  for (int turn = 0; turn < work.threads; ++turn) {
    const int owner = (self + turn) % work.threads;
    const int64_t first = work.count * owner / work.threads;
    const int64_t size = work.count * (owner + 1) / work.threads - first;
    std::atomic<int64_t>& claimed = pool.shares[owner].claimed;
    while (turn == 0 || claimed.load(std::memory_order_relaxed) < size) {
      const int64_t index = claimed.fetch_add(1, std::memory_order_relaxed);
      if (index < size) work.task(work.closure, first + index);
      if (index + 1 >= size) break;
    }
  }
}

int await_change(int seen) {
  const int64_t start = now_ns();
  for (int spins = 1;; ++spins) {
    const int round = pool.round.load();
    if (round != seen) return round;
    relax();
    if (spins % 64 != 0 || now_ns() - start < spin_ns) continue;
    ++pool.sleeping;
    syscall(SYS_futex, &pool.round, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
    --pool.sleeping;
  }
}

void* help(void* slot) {
  const int self = static_cast<int>(static_cast<pthread_t*>(slot) - pool.threads) + 1;
  for (int round = pool.round.load(); !pool.stopping; round = await_change(round)) {
    if (round % 2 == 0) continue;
    ++pool.helping;
    if (pool.round.load() == round && self < pool.work.threads) take_tasks(pool.work, self);
    --pool.helping;
  }
  return nullptr;
}

void start_helpers(int count) {
  if (pool.started >= count) return;
  // The application's signals are not ours to take.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  for (; pool.started < count; ++pool.started) {
    pthread_t* const slot = &pool.threads[pool.started];
    if (pthread_create(slot, nullptr, help, slot) != 0) break;
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

[[gnu::constructor]] void forget_helpers_after_fork() {
  pthread_atfork(nullptr, nullptr, [] {
    pool.round = pool.helping = pool.sleeping = pool.started = 0;
    pool.taken = false;
  });
}

[[gnu::destructor]] void stop_helpers() {
  if (pool.taken.exchange(true)) return;  // the process is exiting in the middle of a call
  pool.stopping = true;
  pool.round += 2;
  wake_all();
  for (int i = 0; i < pool.started; ++i) pthread_join(pool.threads[i], nullptr);
}

}  // namespace

void run_on_pool(const Work& work) {
  if (pool.taken.exchange(true, std::memory_order_acquire)) {
    for (int64_t index = 0; index < work.count; ++index) work.task(work.closure, index);
    return;
  }
  Work shared = work;
  shared.threads = static_cast<int>(std::min<int64_t>(work.threads, work.count));
  start_helpers(shared.threads - 1);
  for (int i = 0; i < shared.threads; ++i)
    pool.shares[i].claimed.store(0, std::memory_order_relaxed);
  pool.work = shared;
  ++pool.round;
  const bool asleep = pool.sleeping > 0;
  if (asleep && (!work.brief || now_ns() - pool.last_use_ns < spin_ns)) wake_all();

  take_tasks(shared, 0);
  ++pool.round;
  for (int spins = 0; pool.helping != 0; ++spins) {
    if (spins < 4096) {
      relax();
    } else {
      sched_yield();
    }
  }
  if (asleep) pool.last_use_ns = now_ns();
  pool.taken.store(false, std::memory_order_release);
}

}  // namespace stride0::runtime
