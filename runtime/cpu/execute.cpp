#include "runtime/cpu/execute.h"

#include <cstring>
#include <new>

#include "runtime/abi/routine_call.h"
#include "runtime/cpu/crew.h"
#include "runtime/cpu/own_code.h"
#include "runtime/cpu/run_map.h"
#include "runtime/cpu/run_region.h"
#include "runtime/machine.h"
#include "runtime/plan/control_flow.h"
#include "runtime/resources.h"

namespace stride0::runtime {
namespace {

class Execution {
 public:
  Execution(const stride0_function& function, const Plan& plan, const Addresses& addresses,
            const stride0_options& options)
      : function_(function),
        plan_(plan),
        options_(options),
        course_(plan, options.cancel),
        addresses_(addresses) {
    addresses_.swapped_places = course_.swapped_places();
    addresses_.cancel = options.cancel;
  }

  Status run_plan() {
    for (const Memory* upload = plan_.uploads; upload != nullptr; upload = upload->next)
      std::memcpy(addresses_.scratch + upload->place, upload->contents.data(), upload->bytes);
    if (options_.parallel_for == nullptr || !plan_.has_threads_in_a_loop || !run_with_a_crew())
      run_steps();
    return course_.status(function_);
  }

  // For Course.
  int run(const Step& step) {
    if (step.kind == StageKind::Routine) return run_routine(step);
    if (step.region != nullptr && step.next != nullptr && step.next->region == step.region)
      return 0;
    const int64_t start = function_.report_time != nullptr ? now_ns() : 0;
    if (is_the_runtimes_own(step.kind)) {
      run_own_code(step);
    } else if (step.region == nullptr) {
      run_alone(step);
    } else {
      run_region(*step.region);
    }
    if (function_.report_time != nullptr)
      function_.report_time(&function_, &step, now_ns() - start);
    return 0;
  }
  [[nodiscard]] bool is_set(const Operand& flag) const { return *addresses_.of(flag) != 0; }

 private:
  void run_steps() {
    const DefaultFloatEnvironment environment;
    course_.follow(plan_.steps, *this);
  }

  /// A hand-over through the host's pool costs more than a small stage, so its threads stay for the
  /// whole call. The first to come leads, and so none waits for one that has not begun.
  bool run_with_a_crew() {
    const ScratchLease memory(sizeof(Crew), *options_.resources);
    if (memory.memory() == nullptr) return false;
    crew_ = new (memory.memory()) Crew();
    const auto join = [](void* closure, int64_t) {
      Execution& self = *static_cast<Execution*>(closure);
      if (const int arrival = self.arrivals_++; arrival > 0) return self.crew_->help(arrival);
      self.run_steps();
      self.crew_->dismiss();
    };
    options_.parallel_for(options_.parallel_context, options_.threads, join, this);
    return true;
  }

  template <typename Task>
  void run_tasks(int64_t count, bool brief, Task given) {
    // Another thread waits for each cache line that this one has just written.
    alignas(64) Task task = given;
    const auto run_one = [](void* closure, int64_t index) {
      const DefaultFloatEnvironment environment;
      (*static_cast<Task*>(closure))(index);
    };
    if (crew_ != nullptr) {
      crew_->lead({run_one, &task, count, options_.threads, brief});
    } else if (options_.parallel_for != nullptr) {
      options_.parallel_for(options_.parallel_context, count, run_one, &task);
    } else {
      options_.resources->run(run_one, &task, count, options_.threads, brief);
    }
  }

  static void run_tiles(const Step& step, const Addresses& addresses, Share tiles) {
    Traffic traffic;
    run_map(step, addresses, tiles, traffic);
  }

  // These two have large frames, which must not lie under a routine's too.
  [[gnu::noinline]] void run_alone(const Step& step) {
    if (step.tiling.tasks == 1) return run_tiles(step, addresses_, {0, step.tiling.tiles});
    run_tasks(step.tiling.tasks, step.tiling.brief, [&step, addresses = addresses_](int64_t task) {
      run_tiles(step, addresses, even_share(step.tiling.tiles, step.tiling.tasks, task));
    });
  }

  [[gnu::noinline]] void run_region(const Region& region) {
    RegionRun run(region, addresses_);
    if (region.tasks == 1) return run.run_task(0);
    run_tasks(region.tasks, region.brief, [&](int64_t task) { run.run_task(task); });
    run.run_seams();
  }

  void run_own_code(const Step& step) {
    std::pair context(this, step.tiling.brief);
    const auto run = [](void* given, int64_t count, void (*task)(void*, int64_t), void* closure) {
      const auto [self, brief] = *static_cast<decltype(context)*>(given);
      self->run_tasks(count, brief, [=](int64_t index) { task(closure, index); });
    };
    (step.kind == StageKind::Solve ? function_.solver : function_.sorter)
        ->run(step, addresses_, {run, &context});
  }

  int run_routine(const Step& step) {
    struct Call : RoutineCall {
      Execution& execution;
      const RoutinePlan& plan;
    };
    const auto run_segment = [](const RoutineCall* given, int64_t segment) {
      const Call& call = *static_cast<const Call*>(given);
      call.execution.course_.follow(call.plan.segments[segment]->next, call.execution);
    };
    const RoutinePlan& plan = *step.routine;
    auto* const table = reinterpret_cast<char**>(addresses_.of(step.operands[0]));
    for (const Step* const bind : plan.binds)
      if (bind != nullptr) table[bind->number] = addresses_.of(bind->operands[0]);
    Call call{{plan.parameters.data(), table, options_.cancel, run_segment}, *this, plan};
    return step.variant->code(static_cast<RoutineCall*>(&call), nullptr);
  }

  const stride0_function& function_;
  const Plan& plan_;
  const stride0_options& options_;
  Course course_;
  Addresses addresses_;
  Crew* crew_ = nullptr;
  std::atomic<int> arrivals_ = 0;
};

}  // namespace

Status execute_on_cpu(const stride0_function& function, const Plan& plan, char* const* tensors,
                      const stride0_options& options) {
  Addresses addresses{tensors, static_cast<char*>(const_cast<void*>(function.constants))};
  if (plan.scratch_bytes == 0) return Execution(function, plan, addresses, options).run_plan();
  const ScratchLease scratch(plan.scratch_bytes, *options.resources);
  addresses.scratch = scratch.memory();
  if (addresses.scratch == nullptr)
    return fail(OutOfMemory, "cannot allocate %lld bytes for intermediate values",
                static_cast<long long>(plan.scratch_bytes));
  return Execution(function, plan, addresses, options).run_plan();
}

}  // namespace stride0::runtime
