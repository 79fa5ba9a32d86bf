#include "autotune/problems/candidates.h"

#include <algorithm>
#include <deque>

#include "runtime/plan/launch.h"
#include "runtime/plan/region.h"

namespace stride0 {
namespace {

/// The problem's step in the plan of one of its calls.
class PlannedCall {
 public:
  PlannedCall(const TuningProblem& tuning, const TrialCall& call, const stride0_function& function)
      : tensors_(function, call.shapes), plan_(function, tensors_) {
    const std::vector<const runtime::Step*> steps = plan_.steps();
    step_ = *std::ranges::find_if(steps, [&](const runtime::Step* own) {
      return own->kernel_index == call.kernel && own->bytes_touched == call.bytes &&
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

Schedule untuned_for(const Problem& problem) {
  const Schedule first = untuned_schedules(problem, false).front();
  // A GPU's first choice for a reduction may be only for rows that are shorter than most.
  return problem.target.is_gpu() && problem.kernel.reduces()
             ? family_named(first.family).start(problem)
             : first;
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
  const Variant& built = executable.variant_for(step);
  const bool is_general = &built == &executable.build().variants[step.kernel_index].back();
  const bool is_usual = std::ranges::count(space, built.schedule) > 0 && !is_general;
  const Schedule untuned = is_usual ? built.schedule : untuned_for(problem);
  // A bundle, which is how GPUs are tuned too, does not hold the usual variants.
  tuning.has_built_in_choice = is_usual && !target.is_gpu();

  tuning.candidates = {{untuned.text(), true}};
  std::map<std::string, Schedule> starts;
  for (const Schedule& schedule : space) {
    if (!starts.contains(schedule.family))
      starts[schedule.family] = family_named(schedule.family).start(problem);
    if (schedule == untuned) continue;
    const bool gives_up_threads = std::ranges::any_of(calls, [&](const PlannedCall& call) {
      return call.tasks(schedule, threads) == 1 && call.tasks(untuned, threads) > 1;
    });
    tuning.candidates.push_back({.schedule = schedule.text(),
                                 .starts_family = schedule == starts[schedule.family],
                                 .is_redundant = is_redundant(schedule, calls, threads),
                                 .gives_up_threads = gives_up_threads});
  }
}

}  // namespace stride0
