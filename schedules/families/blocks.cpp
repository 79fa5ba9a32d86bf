// The general path. One dense kernel serves every pattern, because the runtime copies whatever is
// not dense through blocks in the L1 cache. A short operand that repeats is copied only once.
#include "lowering/emit/funcs.h"
#include "schedules/budget.h"

namespace stride0 {
namespace {

class Blocks final : public MapFamily {
  [[nodiscard]] std::string_view name() const override { return "blocks"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "right for any shape: copies awkward operands through the L1 cache";
  }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return !problem.target.is_gpu();
  }

  [[nodiscard]] Schedule start(const Problem& problem) const override {
    const int vectors = Budget(problem).shared_by(3).copies(2);
    return {.family = "blocks", .vector = std::min(problem.lanes() * vectors, 64)};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& problem) const override {
    return {{&Schedule::vector, {std::min(problem.lanes() * 4, 64)}}};
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    return {.access = Accesses(problem.kernel.operands().size(), {Along::Any, Across::Any}),
            .path = runtime::Blocks,
            .rank = problem.kernel.counts() ? 2 : 1,
            .columns = schedule.vector};
  }

  void apply(KernelFuncs& funcs, const Schedule& schedule,
             const Layout& /*layout*/) const override {
    funcs.output.vectorize(funcs.axes[0], schedule.vector, Halide::TailStrategy::ShiftInwards)
        .never_partition_all();
  }
};

}  // namespace

const Family& blocks_family() {
  static const Blocks family;
  return family;
}

}  // namespace stride0
