#include "autotune/problems/candidates.h"

#include <algorithm>
#include <deque>

#include "runtime/plan/launch.h"
#include "runtime/plan/region.h"
#include "schedules/traits.h"

namespace stride0 {
namespace {

/// The problem's step in the plan of one of its calls.
class PlannedCall {
 public:
  PlannedCall(const TuningProblem& tuning, const TrialCall& call, const stride0_function& function)
      : tensors_(function, call.shapes), plan_(function, tensors_) {
    const std::vector<const runtime::Step*> steps = plan_.steps();
    step_ = *std::ranges::find_if(steps, [&](const runtime::Step* own) {
      return own->kernel_index == call.kernel && own->bytes_touched == call.bytes.most &&
             Pattern::of(*own, function.device != nullptr).text() == tuning.key.pattern;
    });
    for (const runtime::Step* other : steps) {
      if (other != step_ && (other->region == nullptr || other->region != step_->region)) continue;
      ns_ += runtime::estimated_ns(*other);
      is_led_ |= other->reduction.axes > 0 && step_->reduction.axes == 0;
    }
  }

  [[nodiscard]] const runtime::Step& step() const { return *step_; }

  [[nodiscard]] int64_t tasks(const Schedule& schedule, int threads) const {
    const stride0_variant variant{.launch = {.threads = runtime::Switch(schedule.threads),
                                             .task_kib = schedule.task_kib,
                                             .threads_from_ns = schedule.threads_from_ns}};
    runtime::Step own = *step_;
    own.variant = &variant;
    return is_led_ ? 1 : runtime::count_tasks(own, threads, ns_);
  }

 private:
  TensorList tensors_;
  OwnedPlan plan_;
  const runtime::Step* step_;
  double ns_ = 0;        // of its region
  bool is_led_ = false;  // a reduction in its region decides on threads
};

bool is_redundant(const Schedule& schedule, const std::deque<PlannedCall>& calls, int threads) {
  const auto knobs = {&Schedule::threads, &Schedule::threads_from_ns, &Schedule::task_kib};
  return std::ranges::any_of(knobs, [&](int Schedule::* knob) {
    Schedule plain = schedule;
    plain.*knob = 0;
    return schedule.*knob != 0 && std::ranges::all_of(calls, [&](const PlannedCall& call) {
             return call.tasks(schedule, threads) == call.tasks(plain, threads);
           });
  });
}

}  // namespace

void add_candidates(TuningProblem& tuning, std::span<const std::unique_ptr<Executable>> functions,
                    const Target& target, int threads) {
  std::deque<PlannedCall> calls;
  for (const TrialCall& call : tuning.calls)
    calls.emplace_back(tuning, call, functions[call.function]->function());
  const runtime::Step& step = calls[0].step();
  const Executable& executable = *functions[tuning.calls[0].function];
  const Problem problem{executable.build().program.kernels[step.kernel_index],
                        Pattern::of(step, target.is_gpu()), target};
  const std::vector<Schedule> space = search_space(problem, step.pattern.size_class);
  const Schedule& untuned = executable.variant_for(step).schedule;
  tuning.can_store_untuned = std::ranges::count(space, untuned) > 0;
  tuning.traits = traits_of(problem, step);

  tuning.candidates = {{untuned.text()}};
  for (const Schedule& schedule : space) {
    if (schedule == untuned) continue;
    const bool gives_up_threads = std::ranges::any_of(calls, [&](const PlannedCall& call) {
      return call.tasks(schedule, threads) == 1 && call.tasks(untuned, threads) > 1;
    });
    tuning.candidates.push_back({.schedule = schedule.text(),
                                 .is_redundant = is_redundant(schedule, calls, threads),
                                 .gives_up_threads = gives_up_threads});
  }
}

}  // namespace stride0
