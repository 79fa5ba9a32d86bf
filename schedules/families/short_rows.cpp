// Short rows of one known length, such as an image's channels. Vectors run across the ends of rows:
// dense operands need no shuffling, a repeated row becomes a constant pattern of lanes, and a value
// for each row is spread by one permutation.
#include <numeric>

#include "lowering/emit/funcs.h"
#include "schedules/budget.h"

namespace stride0 {
namespace {

class ShortRows final : public MapFamily {
  [[nodiscard]] std::string_view name() const override { return "short_rows"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "vectors that span several rows of one known length";
  }

  [[nodiscard]] bool applies(const Problem& problem) const override {
    const Pattern& pattern = problem.pattern;
    if (problem.target.is_gpu() || pattern.inner < 2 || !problem.is_plain()) return false;
    bool expands = false;
    for (const auto [along, across] : pattern.access) {
      if (across == Across::Apart) return false;
      expands |= (along == Along::Expands) != (across == Across::Repeats);
    }
    return expands && allows(problem, start(problem));
  }

  /// The fewest rows that fill whole vectors.
  [[nodiscard]] static int period(const Problem& problem) {
    return problem.lanes() / std::gcd(problem.lanes(), problem.pattern.inner);
  }

  [[nodiscard]] Schedule start(const Problem& problem) const override {
    int rows = std::max(period(problem), 2);
    while (rows * problem.pattern.inner < 2 * problem.lanes()) rows *= 2;
    return {.family = "short_rows", .rows = rows, .fixed = 1};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::rows, {2, 4, 8, 16, 32}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    const int vectors = schedule.rows * problem.pattern.inner / problem.lanes();
    return vectors >= 1 && vectors <= 16 && Budget(problem).allows(vectors);
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    return {.access = problem.pattern.access,
            .columns = problem.pattern.inner,
            .rows = schedule.rows,
            .inner = problem.pattern.inner};
  }

  void apply(KernelFuncs& funcs, const Schedule& schedule,
             const Layout& /*layout*/) const override {
    const Halide::Var row("row");
    funcs.output
        .split(funcs.axes[1], funcs.axes[1], row, schedule.rows, Halide::TailStrategy::ShiftInwards)
        .vectorize(funcs.axes[0])
        .vectorize(row)
        .never_partition_all();
  }
};

}  // namespace

const Family& short_rows_family() {
  static const ShortRows family;
  return family;
}

}  // namespace stride0
