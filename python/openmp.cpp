#include "python/openmp.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>

#include "runtime/machine.h"

namespace stride0 {
namespace {

/// GCC's interface, which LLVM's and Intel's runtimes have too.
struct OpenMp {
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  int (*most_threads)();
  int (*threads)();
  int (*own_number)();
};
OpenMp openmp;

struct Tasks {
  void (*task)(void*, int64_t);
  void* closure;
  int64_t count;
  std::atomic<int64_t> extra;  // those taken beyond each thread's first
};

/// A thread starts with its own number, so that it meets the memory that it had in the last call.
void work(void* data) {
  Tasks& tasks = *static_cast<Tasks*>(data);
  const int threads = openmp.threads();
  for (int64_t next = openmp.own_number(); next < tasks.count;) {
    tasks.task(tasks.closure, next);
    if (tasks.count <= threads) return;
    next = threads + tasks.extra.fetch_add(1, std::memory_order_relaxed);
  }
}

}  // namespace

bool find_openmp(void* library) {
  OpenMp found{};
  const auto bind = [&]<typename Function>(const char* name, Function& function) {
    return (function = reinterpret_cast<Function>(dlsym(library, name))) != nullptr;
  };
  if (!bind("GOMP_parallel", found.parallel) || !bind("omp_get_max_threads", found.most_threads) ||
      !bind("omp_get_num_threads", found.threads) || !bind("omp_get_thread_num", found.own_number))
    return false;
  openmp = found;
  return true;
}

void use_openmp(stride0_options& options) {
  if (openmp.parallel == nullptr) return;
  if (options.threads == 0)
    options.threads = std::min(openmp.most_threads(), runtime::machine().quota);
  options.parallel_context = &options;
  options.parallel_for = [](void* context, int64_t count, void (*task)(void*, int64_t),
                            void* closure) {
    Tasks tasks{task, closure, count, 0};
    // A team of another size than the last would end or start threads.
    const int threads =
        std::min(static_cast<stride0_options*>(context)->threads, openmp.most_threads());
    openmp.parallel(work, &tasks, threads, 0);
  };
}

}  // namespace stride0
