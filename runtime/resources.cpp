#include "runtime/resources.h"

#include "runtime/cpu/pool.h"
#include "runtime/workspace.h"

namespace stride0::runtime {
namespace {

void run(void (*task)(void*, int64_t), void* closure, int64_t count, int32_t threads, bool brief) {
  run_on_pool({task, closure, count, threads, brief});
}

}  // namespace

constinit const stride0_resources own_resources = {run, take_scratch, return_scratch};

}  // namespace stride0::runtime
