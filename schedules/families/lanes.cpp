// Reduces rows, with vectors along each row. A row is dealt to as many lanes as the fixed order
// says, whatever the processor's vectors hold. Several short rows share a vector, and the lanes of
// many rows are reduced together, so that even a row of three costs a few instructions.
#include <bit>

#include "lowering/emit/reduction_code.h"
#include "runtime/abi/reduction_order.h"
#include "schedules/budget.h"

namespace stride0 {
namespace {

using Halide::Internal::Shuffle;
using runtime::most_lanes;

/// The rows whose lanes are reduced together.
constexpr int batch = 32;
constexpr int widest_vector = 16;
/// Enough for a segment whose runs are single rounds.
constexpr int levels = std::bit_width<unsigned>(runtime::longest_segment / most_lanes);

class Writer {
 public:
  Writer(ReductionCode& code, const Schedule& schedule, const Layout& layout)
      : code_(code),
        layout_(layout),
        long_rows_together_(schedule.rows),
        width_(std::min(code.native_lanes(), widest_vector)),
        length_(layout.inner != 0 ? index_of(layout.inner) : code.call().length),
        partial_(code.accumulators((batch + widest_vector + 2) * width_)) {}

  void write() {
    const Expr columns = code_.call().columns;
    code_.loop(code_.call().count, [&](const Expr& outer) {
      code_.loop((columns + (batch - 1)) / batch, [&](const Expr& number) {
        outer_ = outer;
        first_row_ = code_.let(number * batch);
        rows_ = code_.let(min(columns - first_row_, batch));
        reduce_rows(layout_.longest != 0 ? std::bit_floor<unsigned>(layout_.longest) : most_lanes);
        for (int lanes = width_; lanes > 1; lanes /= 2)
          code_.when(lanes <= layout_.shortest ? Halide::Internal::const_true() : length_ >= lanes,
                     [&] { halve_batch(lanes); });
        write_batch();
      });
    });
  }

 private:
  /// Takes the code for the most lanes that the rows fill.
  void reduce_rows(int lanes) {
    if (lanes <= std::max(layout_.shortest, 1)) return reduce_in_lanes(lanes);
    code_.when(length_ >= lanes, [&] { reduce_in_lanes(lanes); }, [&] { reduce_rows(lanes / 2); });
  }

  /// Leaves at most a vector of lanes for each row of the batch.
  void reduce_in_lanes(int lanes) {
    const int together = lanes == most_lanes ? long_rows_together_ : std::max(width_ / lanes, 1);
    const int all = together * lanes;
    const Accumulators sum = code_.accumulators(all);
    const Expr sets = code_.let((rows_ + (together - 1)) / together);
    // Long rows go together with distant ones, so that each stream of reads runs on in order.
    const bool are_apart = lanes == most_lanes;
    code_.loop(sets, [&](const Expr& number) {
      Vectors rows;
      for (int i = 0; i < together; ++i)
        rows.push_back(code_.let(are_apart ? number + sets * i : number * together + i));
      const auto at = [&](const Expr& position) { return reader(rows, position, lanes); };
      if (lanes == most_lanes) {
        add_rounds(sum, all, at);
      } else {
        sum.store(code_.elements(all, at(index_of(0))));
      }
      const Expr rest = code_.let(length_ & index_of(lanes - 1));
      if (lanes > 1)
        code_.when(rest != 0, [&] {
          add_to_last_lanes(sum, code_.elements(all, at(code_.let(length_ - lanes))), lanes, rest);
        });
      Vectors values = sum.load(all);
      for (int left = lanes; left > width_; left /= 2) values = halve(values, left);
      if (!are_apart) return partial_.store(values, rows[0] * std::min(lanes, width_));
      for (int i = 0; i < together; ++i) {
        Vectors own;
        for (const Expr& value : values)
          own.push_back(Shuffle::make_slice(value, i * width_, 1, width_));
        partial_.store(own, rows[i] * width_);
      }
    });
  }

  ReductionCode::Reader reader(const Vectors& rows, const Expr& position, int lanes) {
    return [=, this](size_t input) {
      const ReductionCode::Strides& strides = code_.strides(input);
      const bool expands = layout_.access[input].along == Along::Expands;
      const bool repeats = layout_.access[input].across == Across::Repeats;
      Vectors parts;
      for (const Expr& row : rows) {
        // Past the last row, that one is computed again.
        const Expr own = first_row_ + (parts.empty() ? row : min(row, rows_ - 1));
        Expr index = outer_ * strides.outer;
        if (!repeats) index += own * strides.column;
        parts.push_back(code_.read(input, expands ? index : index + position, lanes,
                                   index_of(expands ? 0 : 1)));
      }
      return Shuffle::make_concat(parts);
    };
  }

  void add_rounds(const Accumulators& sum, int all,
                  const std::function<ReductionCode::Reader(const Expr&)>& at) {
    const Expr rounds = code_.let(length_ / most_lanes);
    const auto add_run = [&](const Expr& first, const Expr& count) {
      sum.store(code_.starts(all, at(index_of(0))));
      code_.loop(count, [&](const Expr& round) {
        const Vectors elements = code_.elements(all, at(code_.let((first + round) * most_lanes)));
        sum.store(code_.combine(sum.load(all), elements));
      });
    };
    // Two rounds are combined alike, however long the runs are.
    if (!code_.reduction().rounds() || layout_.inner != 0) return add_run(index_of(0), rounds);

    const Expr shift = Halide::cast<uint64_t>(code_.call().run_shift);
    const Expr last = code_.let((rounds - 1) >> shift);
    const Accumulators waiting = code_.accumulators(all, levels);
    code_.loop(last + 1, [&](const Expr& run) {
      add_run(code_.let(run << shift), min(rounds - (run << shift), index_of(1) << shift));
      merge_runs(code_, code_.reduction(), sum, all, run, run == last, waiting);
      waiting.store(sum.load(all), index_of(0), level_after(run));
    });
  }

  void add_to_last_lanes(const Accumulators& sum, const Vectors& elements, int lanes,
                         const Expr& count) {
    const int all = elements[0].type().lanes();
    const Expr lane =
        Shuffle::make_concat(Vectors(all / lanes, Halide::Internal::Ramp::make(0, 1, lanes)));
    const Expr takes = code_.let(
        lane >= Halide::Internal::Broadcast::make(Halide::cast<int32_t>(lanes - count), all));
    const Vectors before = sum.load(all);
    Vectors after = code_.combine(before, elements);
    for (size_t i = 0; i < after.size(); ++i) after[i] = select(takes, after[i], before[i]);
    sum.store(after);
  }

  /// Combines the two halves of every `lanes` lanes.
  Vectors halve(const Vectors& values, int lanes) {
    Vectors halves[2];
    for (const int half : {0, 1}) {
      std::vector<int> picks;
      for (int lane = 0; lane < values[0].type().lanes(); ++lane)
        if (lane % lanes / (lanes / 2) == half) picks.push_back(lane);
      for (const Expr& value : values)
        halves[half].push_back(code_.let(Shuffle::make({value}, picks)));
    }
    return code_.combined_lanes(code_.reduction(), halves[0], halves[1]);
  }

  void halve_batch(int lanes) {
    code_.loop((rows_ * lanes + (2 * width_ - 1)) / (2 * width_), [&](const Expr& number) {
      partial_.store(halve(partial_.load(2 * width_, number * (2 * width_)), lanes),
                     number * width_);
    });
  }

  void write_batch() {
    const Expr vectors = code_.let(rows_ / width_);
    const auto write = [&](const Expr& row, int count) {
      code_.write(partial_.load(count, row), index_of(0), first_row_ + row, outer_);
    };
    code_.loop(vectors, [&](const Expr& number) { write(number * width_, width_); });
    code_.loop(rows_ - vectors * width_,
               [&](const Expr& row) { write(vectors * width_ + row, 1); });
  }

  ReductionCode& code_;
  const Layout& layout_;
  int long_rows_together_;
  int width_;
  Expr length_;
  Accumulators partial_;
  // Of the batch that is being written.
  Expr outer_;
  Expr first_row_;
  Expr rows_;
};

class Lanes final : public ReductionFamily {
  [[nodiscard]] std::string_view name() const override { return "lanes"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "reduces each row in vectors along it; short rows share a vector";
  }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return !problem.target.is_gpu() && problem.kernel.lead().order == RegionOp::InLanes;
  }

  [[nodiscard]] Schedule start(const Problem& /*problem*/) const override {
    return {.family = "lanes"};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& problem) const override {
    std::vector<Knob> knobs;
    if (problem.row_holds(most_lanes) && Budget(problem).shared_by(3).allows(2))
      knobs.push_back({&Schedule::rows, {2, 4}});

    if (problem.pattern.inner != 0) knobs.push_back({&Schedule::fixed, {1}});
    return knobs;
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    Layout layout{.access = Accesses(problem.pattern.access.size(), {Along::Any, Across::Any})};
    for (size_t i = 0; i < problem.kernel.inputs.size(); ++i) {
      const Access given = problem.pattern.access[i];
      if (given.along == Along::Expands) layout.access[i].along = Along::Expands;
      if (schedule.rows > 1 && given.across == Across::Repeats)
        layout.access[i].across = Across::Repeats;
    }
    layout.rows = schedule.rows;
    if (schedule.fixed != 0) {
      layout.inner = layout.shortest = layout.longest = problem.pattern.inner;
      layout.longest = std::min(layout.longest, 2 * most_lanes - 1);
    } else if (problem.row_holds(most_lanes)) {
      layout.shortest = most_lanes;
    } else if (!problem.is_general()) {
      layout.longest = most_lanes - 1;
    }
    return layout;
  }

  void write(ReductionCode& code, const Schedule& schedule, const Layout& layout) const override {
    Writer(code, schedule, layout).write();
  }
};

}  // namespace

const Family& lanes_family() {
  static const Lanes family;
  return family;
}

}  // namespace stride0
