// Rows of at least one vector. An operand that expands along the row is loaded once for each row;
// with several rows at a time, one that repeats from row to row stays in registers. With no
// arithmetic this is a fill or a replication.
#include <bit>

#include "lowering/emit/funcs.h"
#include "schedules/budget.h"

namespace stride0 {
namespace {

using Halide::TailStrategy;
using Halide::Var;

class Rows final : public MapFamily {
  [[nodiscard]] std::string_view name() const override { return "rows"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "vectors along each row, specialised for the operands that expand";
  }

  [[nodiscard]] bool applies(const Problem& problem) const override {
    return !problem.target.is_gpu() &&
           problem.inputs_among({Along::Expands, Along::Dense, Along::Stride2, Along::Stride3,
                                 Along::Stride4, Along::Reversed}) &&
           (problem.outputs_are(Along::Dense) || problem.outputs_are(Along::Interleaved)) &&
           problem.row_holds(2);
  }

  [[nodiscard]] Schedule start(const Problem& problem) const override {
    const int inner = problem.pattern.inner;
    const Budget budget(problem);
    const bool is_halved = problem.target.shuffles_halves && problem.target.vector_bytes == 32 &&
                           budget.is_light() && problem.lanes() <= 8 &&
                           !problem.inputs_among({Along::Expands, Along::Dense, Along::Reversed});
    const int lanes = problem.lanes() / (is_halved ? 2 : 1);
    if (is_halved && inner == 0) return {.family = "rows", .vector = lanes, .unroll = 2};
    if (inner != 0)
      return {.family = "rows", .vector = std::min<int>(lanes, std::bit_floor<unsigned>(inner))};
    // Integers are divided as doubles, for which AVX2 has registers for one vector only.
    if (problem.target.vector_bytes == 32 && problem.divides_integers() && budget.allows(4))
      return {.family = "rows", .vector = lanes, .unroll = 2};
    int vectors = std::max(budget.copies(4), budget.allows(1) ? 2 : 1);
    // Outputs wait to be interleaved, usually three or four of them.
    if (problem.outputs_are(Along::Interleaved) && !budget.holds(4 * vectors))
      vectors = std::min(vectors, 2);
    return {.family = "rows", .vector = std::min(lanes * vectors, 64)};
  }

  [[nodiscard]] std::vector<Knob> knobs(const Problem& problem) const override {
    const int lanes = problem.lanes();
    std::vector<Knob> knobs = {
        {&Schedule::vector, {std::max(lanes / 2, 2), lanes, lanes * 2, lanes * 4}},
        {&Schedule::rows, {2, 4}},
        {&Schedule::tail, {Schedule::Mask}},
        {&Schedule::form, {Schedule::Clamp}}};
    if (Budget(problem).is_costly()) knobs[0].values.push_back(lanes * 8);
    // 128 bits may divide a short row that wider vectors would cover twice.
    if (problem.pattern.inner != 0 && problem.target.vector_bytes == 64)
      knobs[0].values.insert(knobs[0].values.begin(), lanes / 4);
    knobs.push_back(problem.pattern.inner == 0 ? Knob{&Schedule::unroll, {2, 4}}
                                               : Knob{&Schedule::fixed, {1}});
    return knobs;
  }

  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    const bool plain = schedule.rows == 1 && schedule.unroll == 1 && schedule.fixed == 0;
    if (schedule.form == Schedule::Clamp &&
        !(plain && schedule.tail == Schedule::Shift && problem.is_plain()))
      return false;
    if (schedule.tail == Schedule::Mask)
      return plain && schedule.vector == problem.lanes() && problem.is_plain();
    const int columns =
        schedule.fixed != 0 ? problem.pattern.inner : schedule.vector * schedule.unroll;
    const int vectors = std::max(columns / problem.lanes(), 1) * schedule.rows;
    return problem.row_holds(schedule.vector) &&
           (vectors <= 2 || (vectors <= 16 && Budget(problem).allows(vectors)));
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    Layout layout{.access = problem.any_rows(),
                  .columns = schedule.tail == Schedule::Mask ? 1 : schedule.vector,
                  .rows = schedule.rows};
    if (problem.outputs_are(Along::Interleaved)) layout.path = runtime::Interleaving;
    if (schedule.fixed != 0) layout.inner = problem.pattern.inner;
    for (size_t i = 0; i < problem.kernel.inputs.size(); ++i) {
      if (schedule.form == Schedule::Clamp) layout.access[i].along = Along::DenseOrExpands;
      if (schedule.rows > 1 && problem.pattern.access[i].across == Across::Repeats)
        layout.access[i].across = Across::Repeats;
    }
    return layout;
  }

  void apply(KernelFuncs& funcs, const Schedule& schedule, const Layout& layout) const override {
    Halide::Func& output = funcs.output;
    const Var x = funcs.axes[0];
    const Var y = funcs.axes[1];
    const Var lane("lane");
    const Var iteration("turn");
    const Var copy("copy");
    const Var row("row");
    std::vector<Halide::VarOrRVar> order = {lane};
    if (layout.path == runtime::Interleaving) {
      const auto outputs =
          static_cast<int>(std::ranges::count(layout.access, Along::Interleaved, &Access::along));
      output.split(x, x, iteration, outputs, TailStrategy::RoundUp).unroll(iteration);
      order.emplace_back(iteration);
    }
    output
        .split(x, x, lane, schedule.vector,
               schedule.tail == Schedule::Mask ? TailStrategy::GuardWithIf
                                               : TailStrategy::ShiftInwards)
        .vectorize(lane);
    if (schedule.rows > 1) {
      output.split(y, y, row, schedule.rows, TailStrategy::ShiftInwards)
          .unroll(row)
          .never_partition({y});
      order.emplace_back(row);
    }
    if (schedule.unroll > 1) {
      output.split(x, x, copy, schedule.unroll, TailStrategy::GuardWithIf).unroll(copy);
      order.emplace_back(copy);
    }
    order.emplace_back(x);
    output.reorder(order);
    if (layout.inner != 0) output.unroll(x);
  }
};

}  // namespace

const Family& rows_family() {
  static const Rows family;
  return family;
}

}  // namespace stride0
