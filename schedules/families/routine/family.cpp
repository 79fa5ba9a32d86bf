// The one schedule of a routine (graph/ir/routine.h).
#include "schedules/family.h"

namespace stride0 {
namespace {

class RoutineFamily final : public Family {
  [[nodiscard]] std::string_view name() const override { return "routine"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "runs a whole loop, and its small stages, as one function";
  }
  [[nodiscard]] bool reduces() const override { return false; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.kernel.routine != nullptr && !problem.target.is_gpu();
  }
  [[nodiscard]] Schedule start(const Problem& /*problem*/) const override {
    return {.family = "routine"};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override { return {}; }
  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& /*schedule*/) const override {
    return {.access = problem.any_access()};
  }
};

}  // namespace

const Family& routine_family() {
  static const RoutineFamily family;
  return family;
}

}  // namespace stride0
