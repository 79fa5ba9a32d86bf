#include "runtime/cpu/execute.h"

#include <cstring>

#include "runtime/cpu/pool.h"
#include "runtime/cpu/run_map.h"
#include "runtime/cpu/run_region.h"
#include "runtime/machine.h"
#include "runtime/plan/control_flow.h"
#include "runtime/resources.h"

namespace stride0::runtime {
namespace {

template <typename Task>
void run_tasks(int64_t count, bool brief, const stride0_options& options, Task given) {
  // Another thread waits for each cache line that this one has just written.
  alignas(64) Task task = given;
  const auto run_one = [](void* closure, int64_t index) {
    const DefaultFloatEnvironment environment;
    (*static_cast<Task*>(closure))(index);
  };
  if (options.parallel_for != nullptr) {
    options.parallel_for(options.parallel_context, count, run_one, &task);
  } else {
    options.resources->run(run_one, &task, count, options.threads, brief);
  }
}

void run_tiles(const Step& step, const Addresses& addresses, Share tiles) {
  Traffic traffic;
  run_map(step, addresses, tiles, traffic);
}

void run_alone(const Step& step, const Addresses& addresses, const stride0_options& options) {
  if (step.tiling.tasks == 1) return run_tiles(step, addresses, {0, step.tiling.tiles});
  run_tasks(step.tiling.tasks, step.tiling.brief, options, [&step, addresses](int64_t task) {
    run_tiles(step, addresses, even_share(step.tiling.tiles, step.tiling.tasks, task));
  });
}

void run_region(const Region& region, const Addresses& addresses, const stride0_options& options) {
  RegionRun run(region, addresses);
  if (region.tasks == 1) return run.run_task(0);
  run_tasks(region.tasks, region.brief, options, [&](int64_t task) { run.run_task(task); });
  run.run_seams();
}

Status run_steps(const Plan& plan, Addresses& addresses, const stride0_options& options) {
  for (const Memory* upload = plan.uploads; upload != nullptr; upload = upload->next)
    std::memcpy(addresses.scratch + upload->place, upload->contents.data(), upload->bytes);
  const DefaultFloatEnvironment environment;
  const auto run = [&](const Step& step) {
    if (step.region == nullptr) {
      run_alone(step, addresses, options);
    } else if (step.next == nullptr || step.next->region != step.region) {
      run_region(*step.region, addresses, options);
    }
  };
  const Step* const failed =
      follow_steps(plan, addresses.swapped_places, run,
                   [&](const Operand& flag) { return *addresses.of(flag) != 0; });
  return failed != nullptr ? fail(Refused, "%s", failed->message) : Done;
}

}  // namespace

Status execute_on_cpu(const stride0_function& function, const Plan& plan, char* const* tensors,
                      const stride0_options& options) {
  Addresses addresses{tensors, static_cast<char*>(const_cast<void*>(function.constants))};
  if (plan.scratch_bytes == 0) return run_steps(plan, addresses, options);
  const ScratchLease scratch(plan.scratch_bytes, *options.resources);
  addresses.scratch = scratch.memory();
  if (addresses.scratch == nullptr)
    return fail(OutOfMemory, "cannot allocate %lld bytes for intermediate values",
                static_cast<long long>(plan.scratch_bytes));
  return run_steps(plan, addresses, options);
}

}  // namespace stride0::runtime
