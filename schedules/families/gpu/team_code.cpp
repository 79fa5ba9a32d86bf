#include "schedules/families/gpu/team_code.h"

#include "lowering/emit/funcs.h"
#include "lowering/emit/grid_code.h"
#include "runtime/abi/reduction_order.h"

namespace stride0 {
namespace {

using Halide::cast;
using runtime::GridCall;

constexpr int run_length = 1 << runtime::usual_run_shift;

/// Where a thread stands in its team, and its team in the call.
struct Seat {
  Expr side;    // which of the threads that are side by side in a run
  Expr across;  // how many of them there are
  Expr run;     // among those of the block
  Expr runs;    // those that hold an element
  Expr result;  // the index of its row or first column; past the end, the last one again
  Expr exists;
  Expr first;  // the position of its first item
  Expr items;
  Expr part;  // of a column
  // Of a row.
  Expr lanes;
  Expr left_over;  // the elements after the last whole round
};

Expr length() { return GridCode::member(offsetof(GridCall, length), Halide::UInt(64)); }
Expr result_count() { return GridCode::member(offsetof(GridCall, count)); }

Seat seat_in_a_row(GridCode& code, const Layout& layout) {
  const int vector = layout.grid.vector;
  Seat seat;
  seat.across = layout.shortest >= runtime::most_lanes
                    ? word_of(runtime::most_lanes / vector)
                    : GridCode::member(offsetof(GridCall, across));
  seat.lanes = code.let(seat.across * word_of(vector));
  const auto over = [&](const Expr& value, const Expr& power) {
    return code.let(value >> (word_of(31) - count_leading_zeros(power)));
  };
  seat.side = code.let(GridCode::thread() & (seat.across - word_of(1)));
  const Expr strand = over(GridCode::thread(), seat.across);
  const bool has_runs = layout.longest == 0;
  seat.runs = has_runs ? GridCode::member(offsetof(GridCall, runs)) : word_of(1);
  const Expr team = has_runs ? code.quotient(strand, offsetof(GridCall, by_runs)) : strand;
  seat.run = code.let(strand - team * seat.runs);
  const Expr row = code.let(GridCode::block() * GridCode::member(offsetof(GridCall, teams)) + team);
  seat.exists = code.let(row < result_count());
  seat.result = code.let(min(row, result_count() - word_of(1)));
  const Expr elements = cast<uint32_t>(length());
  const Expr round = seat.run * word_of(run_length);
  seat.first = code.let(round * seat.lanes);
  seat.items = code.let(over(elements, seat.lanes) - round);
  seat.left_over = code.let(elements & (seat.lanes - word_of(1)));
  return seat;
}

Seat seat_in_a_column(GridCode& code, const Layout& layout) {
  const Expr vector = word_of(layout.grid.vector);
  Seat seat;
  seat.across = GridCode::member(offsetof(GridCall, across));
  seat.run = code.quotient(GridCode::thread(), offsetof(GridCall, by_across));
  seat.side = code.let(GridCode::thread() - seat.run * seat.across);
  seat.part = code.quotient(GridCode::block(), offsetof(GridCall, by_blocks));
  const Expr block = GridCode::block() - seat.part * GridCode::member(offsetof(GridCall, blocks));
  const Expr column = code.let((block * seat.across + seat.side) * vector);
  seat.exists = code.let(column < result_count());
  seat.result = code.let(min(column, result_count() - vector));
  const Expr most = cast<uint64_t>(GridCode::member(offsetof(GridCall, runs))) * run_length;
  const Expr begin = code.let(cast<uint64_t>(seat.part) * most);
  const Expr in_part = code.let(cast<uint32_t>(min(length() - begin, most)));
  seat.runs = code.let((in_part + word_of(run_length - 1)) / word_of(run_length));
  // A thread past the part's end repeats its last run.
  const Expr skipped = code.let(min(seat.run, seat.runs - word_of(1)) * word_of(run_length));
  seat.first = code.let(begin + cast<uint64_t>(skipped));
  seat.items = code.let(in_part - skipped);
  return seat;
}

class Writer {
 public:
  Writer(GridCode& code, const Layout& layout)
      : code_(code),
        layout_(layout),
        grid_(layout.grid),
        by_rows_(grid_.form == runtime::GridForm::Rows),
        inputs_(code.kernel().inputs.size()),
        ops_(code.kernel().ops),
        seat_(by_rows_ ? seat_in_a_row(code, layout) : seat_in_a_column(code, layout)),
        item_count_(grid_.unroll + (by_rows_ ? 1 : 0)),
        held_(inputs_),
        shared_inputs_(inputs_) {
    const Vectors quotients = code.quotients(seat_.result, 0, runtime::most_kept_axes);
    for (size_t operand = 0; operand < code.operand_count(); ++operand)
      origins_.push_back(code.locate(operand, quotients, 0, Halide::Int(64)));
  }

  void write() {
    load_ahead();
    size_t operand = inputs_;
    for (const RegionOp& op : ops_) {
      const size_t first = values_.size();
      for (const bool is_stored : op.stored)
        values_.push_back({.operand = is_stored ? std::optional(operand++) : std::nullopt});
      const std::span<Value> outputs = std::span(values_).subspan(first);
      if (op.reduces()) {
        finish_results(outputs, reduce(op));
      } else if (op.is_over_results) {
        finish_results(outputs, map_results(op));
      } else {
        map_elements(op, outputs);
      }
    }
  }

 private:
  /// For each lane or column of a thread, the values of an op's inputs or outputs.
  using Lanes = std::vector<Vectors>;

  /// An output of an op.
  struct Value {
    std::optional<size_t> operand;  // if it is stored
    Vectors results;                // for each lane, unless it has items
    std::vector<Locals> items;
  };

  // Items. A row has one more, for the elements that are left over.

  [[nodiscard]] bool is_left_over(int item) const { return item == grid_.unroll; }
  void if_present(int item, const Statements::Body& body) {
    if (item == 0) return body();
    code_.when(is_left_over(item) ? seat_.left_over != word_of(0) : word_of(item) < seat_.items,
               body);
  }
  /// Without wide accesses, neighbouring threads take neighbouring lanes.
  [[nodiscard]] Expr lane_number(int lane) const {
    return grid_.wide != 0 ? seat_.side * word_of(grid_.vector) + word_of(lane)
                           : seat_.side + seat_.across * word_of(lane);
  }
  [[nodiscard]] Expr takes_left_over(int lane) const {
    return lane_number(lane) + seat_.left_over >= seat_.lanes;
  }
  [[nodiscard]] bool is_wide(size_t operand) const { return (grid_.wide >> operand & 1) != 0; }

  /// Its terms are apart, so that an item's distance can become a part of the instruction.
  Expr locate(size_t operand, int item, int lane) {
    const Along along = layout_.access[operand].along;
    const auto wide = [](const Expr& value) { return cast<int64_t>(value); };
    Expr index = origins_[operand];
    Expr position = wide(seat_.first) + item;
    if (by_rows_) {
      const Expr first = is_left_over(item) ? cast<uint32_t>(length()) - seat_.lanes : seat_.first;
      const int round = is_left_over(item) ? 0 : item;
      const Expr apart = grid_.wide != 0 ? index_of(lane) : wide(seat_.across) * lane;
      position = wide(first + lane_number(0)) + (wide(seat_.lanes) * round + apart);
      if (along == Along::Dense) return index + position;
    } else if (lane > 0) {
      index += GridCode::term(operand, 0, Halide::Int(64)) * lane;
    }
    if (is_shared_by_items(operand)) return index;
    return index + code_.locate(operand,
                                code_.quotients(position, runtime::most_kept_axes, layout_.rank),
                                runtime::most_kept_axes, Halide::Int(64));
  }

  [[nodiscard]] bool is_shared_by_items(size_t operand) const {
    const auto [along, across] = layout_.access[operand];
    return by_rows_ ? along == Along::Expands : across == Across::Repeats && layout_.rank == 1;
  }

  /// As words, if the access is wide.
  Vectors load(size_t input, int item) {
    if (is_wide(input)) return code_.read_wide(input, locate(input, item, 0), grid_.vector);
    Vectors values;
    for (int lane = 0; lane < grid_.vector; ++lane)
      values.push_back(lane > 0 && layout_.access[input].along == Along::Expands
                           ? values[0]
                           : code_.read(input, locate(input, item, lane)));
    return values;
  }

  /// Starts every load from memory that the registers have room for. The others wait until they are
  /// needed.
  void load_ahead() {
    int words = 0;
    for (size_t input = 0; input < inputs_; ++input) {
      if (is_shared_by_items(input)) shared_inputs_[input] = load(input, 0);
      if (is_shared_by_items(input) || !is_streamed(layout_.access[input], grid_.form)) continue;
      const int bytes = code_.type_of(input).bytes();
      words += grid_.unroll *
               (is_wide(input) ? (grid_.vector * bytes + 3) / 4 : grid_.vector * ((bytes + 3) / 4));
      if (words <= most_held_words) held_[input].resize(item_count_, Locals(code_));
    }
    for (int item = 0; item < item_count_; ++item)
      if_present(item, [&] {
        for (size_t input = 0; input < inputs_; ++input)
          if (!held_[input].empty()) held_[input][item].set(load(input, item));
      });
  }

  Vectors source_at(int source, int item) {
    if (source < 0) {
      const Value& value = values_[~source];
      return value.items.empty() ? value.results : value.items[item].get();
    }
    Vectors loaded = shared_inputs_[source];
    if (loaded.empty())
      loaded = held_[source].empty() ? load(source, item) : held_[source][item].get();
    return is_wide(source) ? code_.unpack(source, loaded, grid_.vector) : loaded;
  }

  /// For the first `lanes`.
  Lanes compute(const RegionOp& op, std::span<const int> outputs, int item, int lanes) {
    Lanes all(lanes);
    for (const int source : op.sources) {
      const Vectors values = source_at(source, item);
      for (int lane = 0; lane < lanes; ++lane) all[lane].push_back(values[lane]);
    }
    for (Vectors& lane : all) lane = code_.compute(op.map, outputs, lane);
    return all;
  }

  static Vectors column_of(const Lanes& lanes, size_t output) {
    Vectors values;
    for (const Vectors& lane : lanes) values.push_back(lane[output]);
    return values;
  }

  void store(size_t operand, const Vectors& values, const std::function<Expr(int)>& index,
             const std::function<Expr(int)>& is_wanted) {
    if (is_wide(operand))
      return code_.when(is_wanted(0), [&] { code_.write_wide(operand, index(0), values); });
    for (int lane = 0; lane < std::ssize(values); ++lane)
      code_.when(is_wanted(lane), [&] { code_.write(operand, index(lane), values[lane]); });
  }

  // Maps.

  void map_elements(const RegionOp& op, std::span<Value> outputs) {
    for (Value& output : outputs) output.items.resize(item_count_, Locals(code_));
    for (int item = 0; item < item_count_; ++item)
      if_present(item, [&] {
        const Lanes lanes = compute(op, op.map.outputs, item, grid_.vector);
        for (size_t i = 0; i < outputs.size(); ++i) {
          const Vectors values = column_of(lanes, i);
          outputs[i].items[item].set(values);
          const std::optional<size_t> operand = outputs[i].operand;
          if (!operand) continue;
          store(
              *operand, values, [&](int lane) { return locate(*operand, item, lane); },
              [&](int lane) {
                return is_left_over(item)
                           ? seat_.exists && seat_.run == word_of(0) && takes_left_over(lane)
                           : seat_.exists;
              });
        }
      });
  }

  [[nodiscard]] int result_lanes() const { return by_rows_ ? 1 : grid_.vector; }
  Lanes map_results(const RegionOp& op) { return compute(op, op.map.outputs, 0, result_lanes()); }

  void finish_results(std::span<Value> outputs, const Lanes& lanes) {
    Expr leads =
        code_.let(seat_.exists && (by_rows_ ? seat_.run | seat_.side : seat_.run) == word_of(0));
    for (size_t i = 0; i < outputs.size(); ++i) {
      Vectors values = column_of(lanes, i);
      if (const std::optional<size_t> operand = outputs[i].operand) {
        Expr first = origins_[*operand];
        if (!by_rows_)
          first += cast<int64_t>(seat_.part) *
                   GridCode::member(offsetof(GridCall, part_stride), Halide::Int(64));
        store(
            *operand, values,
            [&](int lane) { return first + GridCode::term(*operand, 0, Halide::Int(64)) * lane; },
            [&](int) { return leads; });
      }
      values.resize(grid_.vector, Expr(values[0]));
      outputs[i].results = values;
    }
  }

  // Reductions.

  class Sums {
   public:
    Sums(GridCode& code, int lanes) : lanes_(lanes, Locals(code)) {}
    void set(const Lanes& values) {
      for (size_t lane = 0; lane < lanes_.size(); ++lane) lanes_[lane].set(values[lane]);
    }
    [[nodiscard]] Lanes get() const {
      Lanes values;
      for (const Locals& lane : lanes_) values.push_back(lane.get());
      return values;
    }

   private:
    std::vector<Locals> lanes_;
  };

  Lanes elements(const RegionOp& op, int item) {
    const std::span<const int> all = op.map.outputs;
    return compute(op, all.first(all.size() / 2), item, grid_.vector);
  }

  Lanes combine(const RegionOp& op, const Lanes& earlier, Lanes later) {
    for (size_t lane = 0; lane < later.size(); ++lane)
      later[lane] = code_.combine(op, earlier[lane], later[lane]);
    return later;
  }

  Lanes reduce(const RegionOp& op) {
    Sums sums(code_, grid_.vector);
    const auto in_sequence = [&] {
      sums.set(elements(op, 0));
      for (int item = 1; item < grid_.unroll; ++item)
        if_present(item, [&] { sums.set(combine(op, sums.get(), elements(op, item))); });
    };
    // Partial results come to a kernel that does nothing but combine them.
    const bool may_be_partial =
        op.rounds() &&
        std::ranges::all_of(std::span(op.map.outputs).first(op.body.outputs.size()),
                            [&](int i) { return op.map.scalars[i].kind == Scalar::Load; });
    if (may_be_partial && grid_.unroll > 3 && ops_.size() == 1) {
      code_.when(GridCode::member(offsetof(GridCall, pairwise)) == word_of(0), in_sequence,
                 [&] { sums.set(pairwise(op, 0, grid_.unroll)); });
    } else {
      in_sequence();
    }
    if (!by_rows_ || layout_.longest == 0) combine_runs(op, sums);
    if (!by_rows_) return sums.get();
    if_present(grid_.unroll, [&] {
      const Lanes before = sums.get();
      Lanes after = combine(op, before, elements(op, grid_.unroll));
      for (int lane = 0; lane < grid_.vector; ++lane)
        after[lane] = select_each(takes_left_over(lane), after[lane], before[lane]);
      sums.set(after);
    });
    return combine_lanes(op, sums.get());
  }

  /// Of `count` items, of which the first is present.
  Lanes pairwise(const RegionOp& op, int first, int count) {
    if (count == 1) return elements(op, first);
    Sums sums(code_, grid_.vector);
    const Lanes earlier = pairwise(op, first, count / 2);
    sums.set(earlier);
    if_present(first + count / 2,
               [&] { sums.set(combine(op, earlier, pairwise(op, first + count / 2, count / 2))); });
    return sums.get();
  }

  void combine_runs(const RegionOp& op, Sums& sums) {
    std::vector<Halide::Type> types;
    for (int lane = 0; lane < grid_.vector; ++lane)
      for (const Element type : op.body.results()) types.push_back(storage_of(type));
    const auto arrays = code_.share(types, code_.most_threads());
    const auto sums_of = [&](const Expr& run) {
      const Expr slot = code_.let(GridCode::thread() + (run - seat_.run) * seat_.across);
      Lanes lanes(grid_.vector);
      for (size_t i = 0; i < arrays.size(); ++i)
        lanes[i / op.body.outputs.size()].push_back(code_.load_shared(arrays[i], slot));
      return lanes;
    };
    const Expr levels = word_of(32) - count_leading_zeros(seat_.runs - word_of(1));
    code_.loop(levels, [&](const Expr& level) {
      auto array = arrays.begin();
      for (const Vectors& lane : sums.get())
        for (const Expr& value : lane) code_.store_shared(*array++, GridCode::thread(), value);
      code_.barrier();
      const Expr half = code_.let(word_of(1) << cast<uint32_t>(level));
      const Expr left = code_.let(seat_.run & (word_of(0) - word_of(2) * half));
      code_.when(left + half < seat_.runs,
                 [&] { sums.set(combine(op, sums_of(left), sums_of(left + half))); });
      code_.barrier();
    });
  }

  /// It is not known which of the two came first. Floats add and multiply alike either way.
  Vectors combine_either_way(const RegionOp& op, const Vectors& a, const Vectors& b) {
    if (!op.selects) return code_.combine(op, a, b);
    const Expr in_order = code_.let(a[1] < b[1]);
    return code_.combine(op, select_each(in_order, a, b), select_each(in_order, b, a));
  }

  /// The upper half of the lanes with the lower, until one is left.
  Lanes combine_lanes(const RegionOp& op, Lanes lanes) {
    const auto within_the_thread = [&] {
      for (size_t half = lanes.size() / 2; half > 0; half /= 2)
        for (size_t lane = 0; lane < half; ++lane)
          lanes[lane] = combine_either_way(op, lanes[lane], lanes[lane + half]);
      lanes.resize(1);
    };
    if (grid_.wide == 0 || !(op.rounds() || op.selects)) within_the_thread();
    Sums sums(code_, static_cast<int>(lanes.size()));
    sums.set(lanes);
    const auto across_threads = [&](const Expr& distance) {
      Lanes own = sums.get();
      for (Vectors& lane : own) lane = combine_either_way(op, lane, code_.exchange(lane, distance));
      sums.set(own);
    };
    if (code_.target().has_feature(Halide::Target::CUDA)) {
      for (int distance = runtime::most_lanes / grid_.vector / 2; distance > 0; distance /= 2)
        code_.when(word_of(distance) < seat_.across, [&] { across_threads(word_of(distance)); });
    } else {
      // Each barrier under a condition would double the time that PoCL takes to compile.
      code_.loop(word_of(31) - count_leading_zeros(seat_.across), [&](const Expr& level) {
        across_threads(code_.let(seat_.across >> (cast<uint32_t>(level) + word_of(1))));
      });
    }
    lanes = sums.get();
    within_the_thread();
    return lanes;
  }

  GridCode& code_;
  const Layout& layout_;
  const stride0_grid& grid_;
  bool by_rows_;
  size_t inputs_;
  std::span<const RegionOp> ops_;
  Seat seat_;
  int item_count_;
  Vectors origins_;                        // of the thread's row or first column, in each operand
  std::vector<std::vector<Locals>> held_;  // by input and item
  std::vector<Vectors> shared_inputs_;     // those that are the same for all items
  std::vector<Value> values_;
};

}  // namespace

void write_teams(GridCode& code, const Layout& layout) { Writer(code, layout).write(); }

}  // namespace stride0
