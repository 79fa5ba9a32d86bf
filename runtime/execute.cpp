#include "runtime/execute.h"

#include "runtime/machine.h"
#include "runtime/pool.h"
#include "runtime/run_map.h"
#include "runtime/workspace.h"

namespace stride0::runtime {
namespace {

struct Job {
  const Step& step;
  const Addresses& addresses;

  static void run_task(void* closure, int64_t task) {
    const auto& [step, addresses] = *static_cast<const Job*>(closure);
    const int64_t share = step.tiling.tiles / step.tiling.tasks;
    const int64_t extra = step.tiling.tiles % step.tiling.tasks;
    const DefaultFloatEnvironment environment;
    run_map(step, addresses, task * share + std::min(task, extra), share + (task < extra ? 1 : 0));
  }
};

void run_steps(const Plan& plan, const Addresses& addresses, const stride0_options& options) {
  for (const Memory* upload = plan.uploads; upload != nullptr; upload = upload->next)
    std::memcpy(addresses.scratch + upload->place, upload->contents.data(), upload->bytes);
  const DefaultFloatEnvironment environment;
  for (const Step* step = plan.steps; step != nullptr; step = step->next) {
    const Tiling& tiling = step->tiling;
    Job job{*step, addresses};
    if (tiling.tasks == 1) {
      run_map(*step, addresses, 0, tiling.tiles);
    } else if (options.parallel_for != nullptr) {
      options.parallel_for(options.parallel_context, tiling.tasks, Job::run_task, &job);
    } else {
      run_on_pool({Job::run_task, &job, tiling.tasks, options.threads, tiling.brief});
    }
  }
}

}  // namespace

Status execute_on_cpu(const stride0_function& function, const Plan& plan, char* const* tensors,
                      const stride0_options& options) {
  Addresses addresses{tensors, static_cast<char*>(const_cast<void*>(function.constants))};
  if (plan.scratch_bytes == 0) {
    run_steps(plan, addresses, options);
    return Done;
  }
  const ScratchLease scratch(plan.scratch_bytes);
  addresses.scratch = scratch.memory();
  if (addresses.scratch == nullptr)
    return fail(OutOfMemory, "cannot allocate %lld bytes for intermediate values",
                static_cast<long long>(plan.scratch_bytes));
  run_steps(plan, addresses, options);
  return Done;
}

}  // namespace stride0::runtime
