// Loops and checks on data: the steps that decide which step runs next.
#pragma once

#include <algorithm>

#include "runtime/plan/planner.h"

namespace stride0::runtime {

/// Gives the steps of each loop their partners, and each routine its steps.
void link_loops(Planner& planner);

/// One call's way through a plan. An `Executor` has `run(step)` for a loop nest or a routine, which
/// gives what a routine's code gives, or -1 if a device has failed, and `is_set(flag)`.
class Course {
 public:
  Course(const Plan& plan, const volatile int* cancel) : cancel_(cancel) {
    std::ranges::transform(plan.swapped, places_, &Memory::place);
  }

  /// Where the values that swap lie at the moment.
  [[nodiscard]] const int64_t* swapped_places() const { return places_; }

  /// To the end of the plan, or of the segment that `step` is in.
  template <typename Executor>
  void follow(const Step* step, Executor& executor) {
    for (; step != nullptr && failure_ == 0 && *cancel_ == 0; step = step->next) {
      switch (step->kind) {
        case StageKind::Enter:
          if (step->count != nullptr) left_[step->count->depth] = step->count->iterations;
          break;
        case StageKind::Bind: break;
        case StageKind::Segment: return;
        case StageKind::Repeat:
          if (step->partner == nullptr) return;
          step = step->partner;
          break;
        case StageKind::Test:
          if (step->count != nullptr ? left_[step->count->depth]-- <= 0
                                     : !executor.is_set(step->operands[0]))
            step = step->partner;
          break;
        case StageKind::Verify:
          if (!executor.is_set(step->operands[0])) failure_ = step->number + 1;
          break;
        case StageKind::Swap:
          std::swap(places_[step->operands[0].memory->slot],
                    places_[step->operands[1].memory->slot]);
          break;
        case StageKind::Routine:
          failure_ = executor.run(*step);
          step = step->partner;
          break;
        default: failure_ = executor.run(*step);
      }
    }
  }

  [[nodiscard]] bool was_cut_short() const { return failure_ != 0 || *cancel_ != 0; }
  /// Sets the calling thread's message too.
  [[nodiscard]] Status status(const stride0_function& function) const {
    if (*cancel_ != 0) return fail(Cancelled, "the call was cancelled");
    return failure_ == 0 ? Done : fail(Refused, "%s", function.messages[failure_ - 1]);
  }

 private:
  const volatile int* cancel_;
  int failure_ = 0;
  int64_t places_[2 * most_swaps];
  int64_t left_[most_counted_loops];  // iterations
};

}  // namespace stride0::runtime
