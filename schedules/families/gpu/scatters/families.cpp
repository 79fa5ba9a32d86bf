// The families for scatters on a GPU. Unless their order cannot show, the updates of a place are
// applied in it.
#include "schedules/budget.h"
#include "schedules/families/gpu/scatters/scatter_code.h"

namespace stride0 {
namespace {

using runtime::GridForm;

bool has_atomics(const Problem& problem) {
  const RegionOp& op = problem.kernel.lead();
  const Element type = op.results()[0];
  return op.orderless_op().value_or(Op::Multiply) != Op::Multiply && is(type, Logical) &&
         (bits_of(type) == 32 || (bits_of(type) == 64 && problem.target.device == Device::Cuda));
}

bool is_once(const Problem& problem) { return problem.kernel.lead().order == RegionOp::AnyOrder; }

/// A bit for each input that the offset or its validity depends on.
uint32_t inputs_of_the_place(const Kernel& kernel) {
  std::vector<uint32_t> inputs;
  for (const Scalar& scalar : kernel.map().scalars) {
    uint32_t own =
        scalar.kind == Scalar::Load || scalar.kind == Scalar::Lookup ? 1U << scalar.payload : 0;
    for (const int operand : scalar.operands) own |= operand >= 0 ? inputs[operand] : 0;
    inputs.push_back(own);
  }
  return inputs[kernel.offset_and_validity()[0]] | inputs[kernel.offset_and_validity()[1]];
}

class ScatterFamily : public GpuFamily {
 protected:
  [[nodiscard]] bool reduces() const final { return false; }
  [[nodiscard]] bool writes_statements() const final { return true; }
  static bool scatters(const Problem& problem) {
    return problem.target.is_gpu() && problem.kernel.scatters();
  }
  static Layout layout_for(const Problem& problem, const Schedule& schedule, GridForm form) {
    return {.access = problem.any_access(),
            .rank = scatter_axes,
            .grid = {.form = form,
                     .threads = schedule.group,
                     .vector = schedule.vector,
                     .unroll = schedule.unroll,
                     .indices = inputs_of_the_place(problem.kernel)}};
  }
};

class Atomics final : public ScatterFamily {
  [[nodiscard]] std::string_view name() const override { return "atomics"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a thread applies each update of integers atomically, since their order does not matter";
  }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return scatters(problem) && !is_once(problem) && has_atomics(problem);
  }
  [[nodiscard]] Schedule start(const Problem& problem) const override {
    return {.family = "atomics", .unroll = Budget(problem).copies(4), .group = 256};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::unroll, {1, 2, 4, 8}}, {&Schedule::group, {128, 256, 512}}};
  }
  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    return layout_for(problem, schedule, GridForm::Elements);
  }
  void write(GridCode& code, const Schedule& /*schedule*/, const Layout& layout,
             int /*pass*/) const override {
    ScatterCode(code, layout.grid).write_each_alone();
  }
};

class SortedScatter final : public ScatterFamily {
  [[nodiscard]] std::string_view name() const override { return "sorted_scatter"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "sorts a scatter's positions by their places, and applies each place's updates in order";
  }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return scatters(problem) && !is_once(problem) && !has_atomics(problem);
  }

  [[nodiscard]] std::vector<Schedule> untuned(const Problem& problem,
                                              bool /*static_inner*/) const override {
    const Schedule narrow{.family = "sorted_scatter", .unroll = 8, .group = 256};
    Schedule wide = narrow;
    wide.vector = 16 / std::max(bytes_of(problem.kernel.results()[0]), 4);
    if (allows(problem, wide)) return {wide, narrow};
    return {narrow};
  }
  [[nodiscard]] Schedule start(const Problem& problem) const override {
    return untuned(problem, false).front();
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::vector, {1, 2, 4}},
            {&Schedule::unroll, {4, 8, 16}},
            {&Schedule::group, {64, 128, 256}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    return schedule.vector == 1 ||
           (problem.target.device == Device::Cuda && problem.outputs_are(Along::Dense) &&
            problem.pattern.inner % schedule.vector == 0 &&
            layout(problem, schedule).grid.wide != 0 &&
            Budget(problem).allows(schedule.vector * schedule.unroll / 2));
  }
  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    Layout layout = layout_for(problem, schedule, GridForm::SortedScatter);
    for (size_t i = 0; i < problem.kernel.inputs.size() && schedule.vector > 1; ++i)
      if (problem.pattern.access[i].along == Along::Dense && !problem.kernel.is_table(i)) {
        layout.access[i].along = Along::Dense;
        layout.grid.wide |= uint64_t{1} << i;
      }
    return layout;
  }
  [[nodiscard]] int passes() const override { return 3; }
  void write(GridCode& code, const Schedule& /*schedule*/, const Layout& layout,
             int pass) const override {
    ScatterCode(code, layout.grid).write_sorted(pass);
  }
};

class Owners final : public ScatterFamily {
  [[nodiscard]] std::string_view name() const override { return "owners"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a thread walks all the positions of a scatter that may meet, in their order";
  }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return scatters(problem) && !atomics_family().applies(problem);
  }

  [[nodiscard]] Schedule start(const Problem& problem) const override {
    return {.family = "owners",
            .unroll = is_once(problem) || !Budget(problem).allows(8) ? 1 : 8,
            .group = 128};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::unroll, {1, 4, 8, 16}}, {&Schedule::group, {64, 128, 256}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    return schedule.unroll == 1 || Budget(problem).allows(schedule.unroll);
  }
  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    return layout_for(problem, schedule, is_once(problem) ? GridForm::Elements : GridForm::Owners);
  }
  void write(GridCode& code, const Schedule& /*schedule*/, const Layout& layout,
             int /*pass*/) const override {
    ScatterCode scatter(code, layout.grid);
    layout.grid.form == GridForm::Owners ? scatter.write_in_order() : scatter.write_each_alone();
  }
};

}  // namespace

const GpuFamily& atomics_family() {
  static const Atomics family;
  return family;
}

const GpuFamily& sorted_scatter_family() {
  static const SortedScatter family;
  return family;
}

const GpuFamily& owners_family() {
  static const Owners family;
  return family;
}

}  // namespace stride0
