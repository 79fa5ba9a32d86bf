// The GPU's general family. All axes are fused into one, so neighbouring threads touch neighbouring
// memory and the grid needs only its x dimension. With `vector`, a thread moves up to 128 bits at
// a time; the runtime uses that variant only for calls that are aligned for it.
#include "lowering/funcs.h"
#include "schedules/family.h"

namespace stride0 {
namespace {

using Halide::TailStrategy;
using Halide::Var;

class Grid final : public MapFamily {
  [[nodiscard]] std::string_view name() const override { return "grid"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a flat grid of threads with coalesced accesses";
  }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.target.is_gpu();
  }

  /// The elements in 128 bits of the narrowest output.
  [[nodiscard]] static int widest_vector(const Problem& problem) {
    int bytes = 8;
    for (const int output : problem.kernel.outputs)
      bytes = std::min(bytes, bytes_of(problem.kernel.scalars[output].element));
    return 16 / bytes;
  }

  [[nodiscard]] Schedule start(const Problem& problem) const override {
    Schedule schedule{.family = "grid", .vector = widest_vector(problem), .group = 256};
    while (schedule.vector > 1 && !allows(problem, schedule)) schedule.vector /= 2;
    if (problem.target.device == Device::Cuda && problem.kernel.cost() <= 100)
      schedule.unroll = schedule.vector == 1 ? 4 : 2;
    return schedule;
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& problem) const override {
    return {{&Schedule::vector, {1, widest_vector(problem)}},
            {&Schedule::unroll, {1, 2, 4, 8}},
            {&Schedule::group, {128, 256, 512}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    if (schedule.vector * schedule.unroll > 32) return false;
    // Halide cannot compile vectors of strict comparisons for OpenCL.
    return schedule.vector == 1 ||
           (problem.target.device == Device::Cuda && problem.outputs_are(Along::Dense) &&
            problem.pattern.inner % schedule.vector == 0 &&
            schedule.vector * problem.kernel.cost() <= 1000);
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    Layout layout{.access = problem.any_rows(),
                  .rank = std::max(problem.pattern.axes, problem.kernel.counts() ? 2 : 1),
                  .columns = schedule.vector,
                  .aligned = schedule.vector > 1};
    for (Access& operand : layout.access)
      if (operand.along != Along::Expands && operand.along != Along::Dense)
        operand.along = Along::Any;
    return layout;
  }

  void apply(KernelFuncs& funcs, const Schedule& schedule,
             const Layout& /*layout*/) const override {
    const Var flat = funcs.axes[0];
    const Var lane("lane");
    const Var thread("thread");
    const Var copy("copy");
    if (schedule.vector > 1)
      funcs.output.split(flat, flat, lane, schedule.vector, TailStrategy::RoundUp).vectorize(lane);
    for (size_t axis = 1; axis < funcs.axes.size(); ++axis)
      funcs.output.fuse(flat, funcs.axes[axis], flat);
    funcs.output
        .split(flat, flat, thread, schedule.group * schedule.unroll, TailStrategy::GuardWithIf)
        .split(thread, copy, thread, schedule.group, TailStrategy::RoundUp)
        .reorder(copy, thread)
        .unroll(copy)
        .gpu_blocks(flat)
        .gpu_threads(thread);
    // A copy of the body without guards lets all of a thread's loads start before its first store.
    if (schedule.unroll == 1) funcs.output.never_partition_all();
  }
};

}  // namespace

const Family& grid_family() {
  static const Grid family;
  return family;
}

}  // namespace stride0
