#include "schedules/families/gpu/routine/nests.h"

#include "graph/ir/fixed_order.h"
#include "lowering/emit/runs.h"
#include "runtime/abi/reduction_order.h"

namespace stride0 {
namespace {

constexpr int warp = runtime::warp_threads;
constexpr int run_length = 1 << runtime::usual_run_shift;
/// For the runs of a segment, which is the most that a routine reduces.
constexpr int most_levels = 10;

class Writer {
 public:
  Writer(GridCode& code, BlockMemories& memories, const BlockPlan& plan, const Routine::Nest& nest)
      : code_(code),
        memories_(memories),
        plan_(plan),
        nest_(nest),
        kernel_(nest.kernel),
        op_(kernel_.lead()),
        types_(storage_of(kernel_.operands())),
        is_tiny_(BlockPlan::is_tiny(nest)) {}

  void write() {
    code_.look_up_by([&](size_t input, const Expr& index) { return load(input, index); });
    // The positions of a scatter that may meet stay with one thread.
    std::vector<size_t> shared_out;
    std::vector<size_t> walked;
    for (size_t axis = kernel_.reduces() ? 1 : 0; axis < nest_.extents.size(); ++axis) {
      const bool meets = kernel_.scatters() && op_.order != RegionOp::AnyOrder &&
                         nest_.operands.back().strides[axis].constant() == 0;
      (is_tiny_ || meets ? walked : shared_out).push_back(axis);
    }
    Place start;
    for (const Routine::Access& operand : nest_.operands)
      start.push_back(memories_.value_of(operand.offset));
    const auto walk_from = [&](const Place& place) { walk(walked, place); };
    if (!is_tiny_) return share_out(shared_out, start, walk_from);
    if (plan_.threads == 1 || plan_.is_private[nest_.operands.back().memory])
      return walk_from(start);
    code_.when(GridCode::thread() == 0, [&] { walk_from(start); });
  }

 private:
  /// The index of each operand.
  using Place = Vectors;

  Expr extent(size_t axis) { return memories_.value_of(nest_.extents[axis]); }
  Place moved(Place place, size_t axis, const Expr& by) {
    for (size_t i = 0; i < place.size(); ++i)
      place[i] =
          code_.let(place[i] + as_index(by) * memories_.value_of(nest_.operands[i].strides[axis]));
    return place;
  }
  Expr load(size_t operand, const Expr& index) {
    return memories_.load(nest_.operands[operand].memory, types_[operand], index);
  }
  void store(const Vectors& values, const Place& place, const Expr& offset = index_of(0)) {
    for (size_t i = kernel_.inputs.size(); const Expr& value : values) {
      memories_.store(nest_.operands[i].memory, place[i] + offset, value);
      ++i;
    }
  }
  Vectors inputs(const Place& place) {
    Vectors values;
    for (size_t i = 0; i < kernel_.inputs.size(); ++i)
      values.push_back(kernel_.is_table(i) ? place[i] : load(i, place[i]));
    return values;
  }

  /// A tiny nest is written out, so that what it touches can be registers.
  void for_each(const Expr& count, const std::function<void(const Expr&)>& body) {
    const std::optional<int64_t> known = Halide::Internal::as_const_int(count);
    if (!known || (!is_tiny_ && *known > 4)) return code_.loop(count, body);
    for (int64_t i = 0; i < *known; ++i) body(index_of(i));
  }

  /// A team is a thread or a warp. Past the last position a warp takes that again, since all must
  /// exchange.
  void share_out(std::span<const size_t> axes, const Place& start,
                 const std::function<void(const Place&)>& body) {
    const int size = BlockPlan::takes_warps(nest_) ? warp : 1;
    const int teams = plan_.threads / size;
    const Expr team = code_.let(GridCode::thread() / size);
    Expr count = word_of(1);
    for (const size_t axis : axes) count = code_.let(count * as_word(extent(axis)));
    code_.loop((count + (teams - 1) - (size == 1 ? team : word_of(0))) / teams,
               [&](const Expr& turn) {
                 const Expr number = code_.let(as_word(turn) * teams + team);
                 exists_ = number < count;
                 Expr rest = code_.let(min(number, count - 1));
                 Place place = start;
                 for (size_t i = axes.size(); i-- > 0;) {
                   const Expr next =
                       i == 0 ? word_of(0) : code_.let(rest / max(as_word(extent(axes[i])), 1));
                   place = moved(place, axes[i], rest - next * as_word(extent(axes[i])));
                   rest = next;
                 }
                 body(place);
               });
  }

  void walk(std::span<const size_t> axes, const Place& place) {
    if (!axes.empty())
      return for_each(extent(axes[0]),
                      [&](const Expr& i) { walk(axes.subspan(1), moved(place, axes[0], i)); });
    if (kernel_.scatters()) return scatter(place);
    if (!kernel_.reduces())
      return store(code_.results_by_statements(kernel_, inputs(place), 1), place);
    // What an empty one gives has been stored before.
    code_.when(extent(0) > 0, [&] { reduce(place); });
  }

  void scatter(const Place& place) {
    const std::span<const int> outputs = op_.map.outputs;
    const Vectors given_inputs = inputs(place);
    const Vectors aim = code_.step_through(op_.map, kernel_.offset_and_validity(), given_inputs);
    const Expr offset = code_.let(Halide::reinterpret<int64_t>(aim[0]));
    code_.when(aim[1] != 0, [&] {
      Vectors values;
      for (size_t i = kernel_.inputs.size(); i < place.size(); ++i)
        values.push_back(load(i, place[i] + offset));
      std::ranges::copy(
          code_.step_through(op_.map, outputs.first(outputs.size() - 2), given_inputs),
          std::back_inserter(values));
      store(code_.step_through(op_.body, op_.body.outputs, values), place, offset);
    });
  }

  // Reductions and scans.

  Vectors elements(const Place& place, const Expr& position) {
    const std::span<const int> outputs = op_.map.outputs;
    return code_.step_through(op_.map, outputs.first(outputs.size() - op_.body.outputs.size()),
                              inputs(moved(place, 0, position)));
  }
  Vectors starts(const Place& place) {
    return code_.step_through(op_.map, std::span(op_.map.outputs).last(op_.body.outputs.size()),
                              inputs(place));
  }
  Vectors combine(const Vectors& earlier, const Vectors& later) {
    return code_.combined(op_, earlier, later);
  }

  void reduce(const Place& place) {
    const auto element = [&](const Expr& position) { return elements(place, position); };
    if (BlockPlan::takes_warps(nest_)) return reduce_by_a_warp(place);
    if (op_.order == RegionOp::InLanes && op_.rounds()) {
      std::vector<Vectors> all(nest_.extents[0].value);
      for (size_t i = 0; i < all.size(); ++i) all[i] = element(index_of(int64_t(i)));
      return store(combine_in_lanes<Vectors>(all, std::bind_front(&Writer::combine, this)), place);
    }
    const auto keep = [&](const Expr& position, const Vectors& sums) {
      store(sums, moved(place, 0, position));
    };
    const Vectors sums = sum(starts(place), extent(0), element, op_.scans() ? keep : Keep());
    if (!op_.scans()) store(sums, place);
  }

  using Keep = std::function<void(const Expr&, const Vectors&)>;
  /// Of at least one element: in runs if the order shows, and else in sequence.
  Vectors sum(const Vectors& start, const Expr& count,
              const std::function<Vectors(const Expr&)>& element, const Keep& keep = {}) {
    Locals own(code_, start);
    Locals earlier(code_, start);
    const auto take = [&](const Expr& first, const Expr& length) {
      for_each(length, [&](const Expr& i) {
        const Expr position = code_.let(first + i);
        own.set(combine(own.get(), element(position)));
        if (keep) keep(position, op_.rounds() ? combine(earlier.get(), own.get()) : own.get());
      });
    };
    if (!op_.rounds() || Halide::Internal::as_const_int(count).value_or(INT64_MAX) <= run_length) {
      take(index_of(0), count);
      return own.get();
    }
    const Accumulators waiting(code_, op_.results(), 1, most_levels);
    const auto merge = [&](Locals& sums, const Expr& levels) {
      for_each_level(code_, code_.let(levels), [&](const Expr& level) {
        sums.set(combine(waiting.load(1, index_of(0), level), sums.get()));
      });
    };
    const Expr runs = code_.let((count + (run_length - 1)) >> runtime::usual_run_shift);
    code_.loop(runs, [&](const Expr& run) {
      own.set(start);
      earlier.set(start);
      if (keep) merge(earlier, run);
      take(run * run_length, code_.let(min(count - run * run_length, run_length)));
      merge(own, select(run + 1 == runs, run, levels_due(run)));
      waiting.store(own.get(), index_of(0), level_after(run));
    });
    return own.get();
  }

  void reduce_by_a_warp(const Place& place) {
    const Expr length = as_word(extent(0));
    const Expr lanes = code_.let(word_of(1) << log2_of(min(length, warp)));
    const Expr lane = code_.let(GridCode::thread() % lanes);
    const Expr left_over = code_.let(length & (lanes - 1));
    // A selection starts from its first element.
    Locals own(code_,
               sum(starts(place), as_index(length >> log2_of(lanes)), [&](const Expr& round) {
                 return elements(place, as_word(round) * lanes + lane);
               }));
    code_.when(lane + left_over >= lanes,
               [&] { own.set(combine(own.get(), elements(place, length - lanes + lane))); });
    code_.loop(log2_of(lanes), [&](const Expr& level) {
      own.set(code_.combined_lanes(
          op_, own.get(), code_.exchange(own.get(), code_.let(lanes >> (as_word(level) + 1)))));
    });
    code_.when(exists_ && GridCode::thread() % warp == 0, [&] { store(own.get(), place); });
  }

  GridCode& code_;
  BlockMemories& memories_;
  const BlockPlan& plan_;
  const Routine::Nest& nest_;
  const Kernel& kernel_;
  const RegionOp& op_;
  std::vector<Halide::Type> types_;
  bool is_tiny_;
  Expr exists_;  // the team's position
};

}  // namespace

void write_block_nest(GridCode& code, BlockMemories& memories, const BlockPlan& plan,
                      const Routine::Nest& nest) {
  BlockMemories::Touched touched;
  for (size_t i = 0; i < nest.operands.size(); ++i)
    (i < nest.kernel.inputs.size() ? touched.read : touched.written)
        .insert(nest.operands[i].memory);
  memories.prepare(touched);
  Writer(code, memories, plan, nest).write();
}

}  // namespace stride0
