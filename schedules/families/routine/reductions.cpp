// The nests of a routine that reduce or scan. Their first axis is the reduced one, and no longer
// than a segment of the fixed order.
#include <bit>

#include "graph/ir/fixed_order.h"
#include "lowering/emit/runs.h"
#include "runtime/abi/reduction_order.h"
#include "schedules/families/routine/nest_code.h"

namespace stride0 {
namespace {

using Halide::Internal::as_const_int;
using runtime::most_lanes;
using Place = NestCode::Place;
using Lanes = NestCode::Lanes;

constexpr int64_t run_length = 1 << runtime::usual_run_shift;
/// Rows are reduced side by side up to this cost for the whole of one.
constexpr int64_t most_cost_across_rows = 400;
/// A matrix with sides up to this long may be transposed once, in registers.
constexpr int64_t largest_in_registers = 16;

class Writer {
 public:
  explicit Writer(NestCode& code)
      : code_(code),
        op_(code.kernel().lead()),
        extents_(code.nest().extents),
        length_(NestCode::value_of(extents_[0])),
        last_(extents_.size() - 1),
        elements_(op_.map.outputs.begin(), op_.map.outputs.end() - std::ssize(op_.body.outputs)),
        starts_(std::span(op_.map.outputs).last(op_.body.outputs.size())) {}

  void write() {
    if (op_.order == RegionOp::InLanes && !goes_across_rows()) {
      return code_.with_masks_if_long(0, [&] {
        code_.for_axes(1, last_ + 1, code_.start(), [&](const Place& row) { along_a_row(row); });
      });
    }
    code_.for_axes(1, last_, code_.start(), [&](const Place& plane) {
      code_.for_vectors(
          last_, code_.native_lanes(), plane, [&](const Place& place, const Lanes& lanes) {
            op_.order == RegionOp::InLanes ? across_rows(place, lanes) : down_columns(place, lanes);
          });
    });
  }

 private:
  [[nodiscard]] bool goes_across_rows() const {
    const int64_t length = extents_[0].constant().value_or(INT32_MAX);
    const int64_t rows = extents_[last_].constant().value_or(INT32_MAX);
    const bool is_dense_across =
        std::ranges::all_of(code_.nest().operands, [&](const Routine::Access& operand) {
          return operand.strides[last_] == Routine::Term{0} ||
                 operand.strides[last_] == Routine::Term{1};
        });
    return !op_.selects && rows > 2 && length < int64_t{2} * most_lanes &&
           length * op_.cost() <= most_cost_across_rows &&
           (is_dense_across || std::max(length, rows) <= largest_in_registers);
  }

  Vectors elements_at(const Place& place, const Expr& position, const Lanes& lanes) {
    return code_.computed(elements_, code_.moved(place, 0, position), lanes);
  }

  /// Combines `count` items in runs, or in sequence where the order cannot show. A scan gives
  /// each of its results to `each`.
  Vectors in_runs(const Expr& count, int64_t most, const Vectors& start,
                  const std::function<Vectors(const Vectors&, const Expr&)>& add,
                  const std::function<void(const Vectors&, const Expr&)>& each = {}) {
    const int lanes = start[0].type().lanes();
    const std::vector<Element> types = op_.results();
    const Accumulators sum(code_, types, lanes, 1);
    Vectors earlier;
    const auto add_run = [&](const Expr& first, const Expr& length) {
      sum.store(start);
      code_.for_each(length, [&](const Expr& i) {
        const Expr position = code_.let(first + i);
        const Vectors now = add(sum.load(lanes), position);
        sum.store(now);
        if (each) each(earlier.empty() ? now : code_.combined(op_, earlier, now), position);
      });
    };
    most = as_const_int(count).value_or(most);
    if (!op_.rounds() || (most <= run_length && !each)) {
      add_run(index_of(0), count);
      return sum.load(lanes);
    }
    const Accumulators waiting(code_, types, lanes,
                               std::bit_width(static_cast<std::uint64_t>(most / run_length)) + 1);
    const Expr last = code_.let((count - 1) >> runtime::usual_run_shift);
    code_.loop(last + 1, [&](const Expr& run) {
      if (each) {
        sum.store(start);
        merge_runs(code_, op_, sum, lanes, run, Halide::Internal::const_true(), waiting);
        earlier = sum.load(lanes);
      }
      const Expr first = code_.let(run * index_of(run_length));
      add_run(first, min(count - first, index_of(run_length)));
      code_.when(last > 0, [&] {
        merge_runs(code_, op_, sum, lanes, run, run == last, waiting);
        waiting.store(sum.load(lanes), index_of(0), level_after(run));
      });
    });
    return sum.load(lanes);
  }

  void down_columns(const Place& place, const Lanes& lanes) {
    const auto add = [&](const Vectors& sum, const Expr& position) {
      return code_.combined(op_, sum, elements_at(place, position, lanes));
    };
    const auto write_row = [&](const Vectors& values, const Expr& position) {
      code_.write(values, code_.moved(place, 0, position), lanes);
    };
    const Vectors start = code_.computed(starts_, place, lanes);
    if (op_.scans()) {
      in_runs(length_, runtime::longest_segment, start, add, write_row);
    } else {
      code_.write(in_runs(length_, runtime::longest_segment, start, add), place, lanes);
    }
  }

  void across_rows(const Place& place, const Lanes& lanes) {
    std::vector<Vectors> items;
    items.reserve(extents_[0].value);
    for (int64_t position = 0; position < extents_[0].value; ++position)
      items.push_back(elements_at(place, index_of(position), lanes));
    const auto combine = [&](const Vectors& a, const Vectors& b) {
      return code_.combined(op_, a, b);
    };
    code_.write(combine_in_lanes<Vectors>(items, combine), place, lanes);
  }

  /// Where a row may be too short for all lanes, the others keep the start value, which changes no
  /// bit when they are combined.
  void along_a_row(const Place& row) {
    const std::optional<int64_t> known = extents_[0].constant();
    const auto dealt =
        static_cast<unsigned>(std::min<int64_t>(known.value_or(most_lanes), most_lanes));
    Lanes lanes{0, static_cast<int>(std::bit_floor(dealt))};
    if (!known) {
      const Expr few = Halide::cast<uint64_t>(min(length_, most_lanes));
      lanes.active =
          code_.let(Halide::cast<int64_t>(Expr(uint64_t{1} << 63) >> count_leading_zeros(few)));
    }
    const Expr width = known ? index_of(lanes.count) : lanes.active;
    const Expr exists = code_.mask_of(lanes);
    const auto add = [&](const Vectors& sum, const Expr& first, const Expr& mask) {
      Vectors after = code_.combined(op_, sum, elements_at(row, first, lanes));
      for (size_t i = 0; i < after.size() && mask.defined(); ++i)
        after[i] = code_.let(select(mask, after[i], sum[i]));
      return after;
    };

    Vectors start = code_.computed(starts_, row, {0, 1});
    for (Expr& value : start) value = widened(value, lanes.count);
    const Expr rounds = known ? index_of(*known / lanes.count) : max(length_ / most_lanes, 1);
    Vectors sum = in_runs(code_.let(rounds), runtime::longest_segment / most_lanes, start,
                          [&](const Vectors& so_far, const Expr& round) {
                            return add(so_far, round * lanes.count, exists);
                          });
    if (!known || *known % lanes.count != 0) {
      const Expr rest = length_ & (width - 1);
      const Expr takes = !code_.mask_of({0, lanes.count, width - rest});
      sum = add(sum, code_.let(length_ - width), known ? takes : takes && exists);
    }
    for (int half = lanes.count / 2; half > 0; half /= 2) {
      Vectors halves[2];
      for (const int upper : {0, 1})
        for (const Expr& value : sum)
          halves[upper].push_back(
              code_.let(Halide::Internal::Shuffle::make_slice(value, upper * half, 1, half)));
      sum = code_.combined_lanes(op_, halves[0], halves[1]);
    }
    code_.write(sum, row, {last_});
  }

  NestCode& code_;
  const RegionOp& op_;
  const std::vector<Routine::Term>& extents_;
  Expr length_;
  size_t last_;
  std::span<const int> elements_;
  std::span<const int> starts_;
};

}  // namespace

void write_reduction(NestCode& code) {
  // Another stage gives the result of an empty one.
  const Routine::Term length = code.nest().extents[0];
  if (length.constant() != 0)
    code.when(NestCode::value_of(length) > 0, [&] { Writer(code).write(); });
}

}  // namespace stride0
