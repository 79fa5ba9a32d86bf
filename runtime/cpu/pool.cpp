#include "runtime/cpu/pool.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>

namespace stride0::runtime {
namespace {

struct Pool {
  Crew crew;
  alignas(64) std::atomic<bool> taken;
  int started = 0;
  pthread_t threads[max_threads]{};
};
constinit Pool pool;

void* help(void* slot) {
  pool.crew.help(static_cast<int>(static_cast<pthread_t*>(slot) - pool.threads) + 1);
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
    pool.crew.forget_helpers();
    pool.started = 0;
    pool.taken = false;
  });
}

[[gnu::destructor]] void stop_helpers() {
  if (pool.taken.exchange(true)) return;  // the process is exiting in the middle of a call
  pool.crew.dismiss();
  for (int i = 0; i < pool.started; ++i) pthread_join(pool.threads[i], nullptr);
}

}  // namespace

void run_on_pool(const Work& work) {
  if (pool.taken.exchange(true, std::memory_order_acquire)) {
    for (std::int64_t index = 0; index < work.count; ++index) work.task(work.closure, index);
    return;
  }
  start_helpers(static_cast<int>(std::min<std::int64_t>(work.threads, work.count)) - 1);
  pool.crew.lead(work);
  pool.taken.store(false, std::memory_order_release);
}

}  // namespace stride0::runtime
