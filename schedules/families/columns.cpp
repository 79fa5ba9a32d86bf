// Folds columns, with vectors across them: sums of columns or of a middle axis, and everything that
// must run in sequence. It takes one run of rows through all the columns before the next, so that
// it reads memory in order.
#include "lowering/fold_code.h"
#include "runtime/fold_call.h"
#include "schedules/family.h"

namespace stride0 {
namespace {

/// Operands with a stride are loaded lane by lane, so wide vectors only add code.
constexpr int strided_lanes = 8;

class Writer {
 public:
  Writer(FoldCode& code, const Schedule& schedule, const Layout& layout)
      : code_(code), call_(code.call()), layout_(layout), state_(code.state()) {
    for (const int lanes : {schedule.vector, code.native_lanes(), 4, 1})
      if (widths_.empty() || lanes < widths_.back()) widths_.push_back(lanes);
  }

  void write() {
    const Expr shift = Halide::cast<uint64_t>(call_.run_shift);
    const Expr first_run = code_.let(call_.position >> shift);
    const Expr last_run = code_.let((call_.position + call_.length - 1) >> shift);
    code_.loop(call_.count, [&](const Expr& outer) {
      code_.loop(last_run - first_run + 1, [&](const Expr& number) {
        const Expr run = code_.let(first_run + number);
        const Expr begin = code_.let((run << shift) - call_.position);
        const Expr end = code_.let(begin + (index_of(1) << shift));
        const Expr first = code_.let(max(begin, 0));
        fold_columns(
            {outer, run, first, code_.let(min(end, call_.length) - first),
             code_.let(code_.fold().rounds() ? begin >= 0 : begin == 0 && run == 0),
             code_.let(end <= call_.length), code_.let(call_.finishes != 0 && run == last_run)},
            widths_);
      });
    });
  }

 private:
  /// The part of a run that is in this call.
  struct Run {
    Expr outer;
    Expr number;
    Expr first;
    Expr count;
    Expr starts_afresh;
    Expr is_complete;
    Expr is_last;
  };

  /// In the widest vectors that the columns fill. The last one may overlap the one before.
  void fold_columns(const Run& run, std::span<const int> widths) {
    const int lanes = widths[0];
    const auto in_vectors = [&] {
      const Accumulators sum = code_.accumulators(lanes);
      code_.loop((call_.columns + (lanes - 1)) / lanes, [&](const Expr& number) {
        const Expr slot = code_.let(number * lanes);
        fold_vector(run, sum, lanes, code_.let(min(slot, call_.columns - lanes)), slot);
      });
    };
    if (lanes == 1) return in_vectors();
    code_.when(call_.columns >= lanes, in_vectors, [&] { fold_columns(run, widths.subspan(1)); });
  }

  void fold_vector(const Run& run, const Accumulators& sum, int lanes, const Expr& column,
                   const Expr& slot) {
    const auto at = [&](const Expr& step) { return reader(step, column, run.outer, lanes); };
    code_.when(
        run.starts_afresh, [&] { sum.store(code_.starts(lanes, at(index_of(0)))); },
        [&] { sum.store(state_.load(lanes, slot)); });
    const bool scans = code_.fold().form == Fold::Scan;
    code_.loop(run.count, [&](const Expr& number) {
      const Expr step = code_.let(run.first + number);
      const Vectors elements = code_.elements(lanes, at(step));
      sum.store(code_.combine(sum.load(lanes), elements));
      if (scans) code_.write(sum.load(lanes), step, column, run.outer);
    });

    Expr level = index_of(0);
    if (code_.fold().rounds()) {
      code_.when(run.is_last || run.is_complete,
                 [&] { code_.merge_runs(sum, lanes, run.number, run.is_last, state_, slot, 1); });
      level = select(run.is_complete, FoldCode::level_after(run.number) + 1, level);
    }
    const auto finish = [&] {
      if (!scans) code_.write(sum.load(lanes), index_of(0), column, run.outer);
    };
    code_.when(run.is_last, finish, [&] { state_.store(sum.load(lanes), slot, level); });
  }

  FoldCode::Reader reader(const Expr& step, const Expr& column, const Expr& outer, int lanes) {
    return [=, this](size_t input) {
      const FoldCode::Strides& strides = code_.strides(input);
      const std::optional<int> fixed = fixed_stride(layout_.access[input].along);
      const Expr stride = fixed ? index_of(*fixed) : strides.column;
      Expr index = outer * strides.outer + column * stride;
      if (layout_.access[input].across != Across::Repeats) index += step * strides.step;
      return code_.read(input, index, lanes, stride);
    };
  }

  FoldCode& code_;
  const FoldCode::Call& call_;
  const Layout& layout_;
  Accumulators state_;
  std::vector<int> widths_;
};

class Columns final : public FoldFamily {
  [[nodiscard]] std::string_view name() const override { return "columns"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "folds many columns at once, in vectors across them";
  }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.kernel.fold->form != Fold::Lanes;
  }

  [[nodiscard]] static bool is_strided(const Problem& problem) {
    return !problem.inputs_among({Along::Expands, Along::Dense});
  }

  [[nodiscard]] Schedule start(const Problem& problem) const override {
    if (is_strided(problem)) return {.family = "columns", .vector = strided_lanes};
    // Each step waits for the last, so several vectors must go side by side.
    const int cost = problem.kernel.cost();
    const int vectors = cost <= 60 ? 4 : (cost <= 150 ? 2 : 1);
    return {.family = "columns", .vector = std::min(problem.lanes() * vectors, 64)};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& problem) const override {
    if (is_strided(problem)) return {{&Schedule::vector, {strided_lanes / 2, strided_lanes * 2}}};
    Knob vector{&Schedule::vector, {}};
    for (int lanes = problem.lanes();
         lanes <= std::min(8 * problem.lanes(), runtime::most_fold_columns); lanes *= 2)
      vector.values.push_back(lanes);
    return {vector};
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& /*schedule*/) const override {
    Layout layout{.access = Accesses(problem.pattern.access.size(), {Along::Any, Across::Any})};
    for (size_t i = 0; i < problem.kernel.inputs.size(); ++i) {
      const Access given = problem.pattern.access[i];
      if (given.along == Along::Expands || given.along == Along::Dense)
        layout.access[i].along = given.along;
      if (given.across == Across::Repeats) layout.access[i].across = Across::Repeats;
    }
    return layout;
  }

  void write(FoldCode& code, const Schedule& schedule, const Layout& layout) const override {
    Writer(code, schedule, layout).write();
  }
};

}  // namespace

const Family& columns_family() {
  static const Columns family;
  return family;
}

}  // namespace stride0
