// Running results whose runs can be summed apart. A thread takes one run of 16, and a block a
// *tile*: the same runs of a few columns.
//
// The fixed order combines the runs before a position pairwise, so it needs the sum of each aligned
// group of 2^k runs. Within a tile, threads exchange those. For whole tiles they lie in the work
// memory as a Fenwick tree: place t has the sum of the largest such group that ends with tile t.
// A block that walks all the tiles of its columns fills that in as it goes. Otherwise two passes
// do so first.
#include "lowering/emit/grid_code.h"
#include "runtime/abi/reduction_order.h"
#include "schedules/budget.h"

namespace stride0 {
namespace {

using runtime::GridForm;

constexpr int run_length = 1 << runtime::usual_run_shift;

class Writer {
 public:
  Writer(GridCode& code, const Layout& layout)
      : code_(code),
        op_(code.kernel().lead()),
        grid_(layout.grid),
        by_rows_(grid_.form == GridForm::RowScan),
        types_(storage_of(op_.results())),
        runs_(given(grid_call.runs)),
        across_(given(grid_call.across)),
        tiles_(given(grid_call.parts.count)) {}

  void write_tiles(bool only_sums) {
    // One spare element keeps the runs in different banks.
    if (by_rows_) tile_ = code_.keep(types_, grid_.threads * (run_length + 1));
    const Expr part = code_.quotient(GridCode::block(), grid_call.by_blocks);
    first_column_ = code_.let((GridCode::block() - part * given(grid_call.blocks)) * across_);
    const Expr thread = GridCode::thread();
    run_ = code_.let(by_rows_ ? thread & (runs_ - 1) : thread >> log2_of(across_));
    const Column own = column(by_rows_ ? thread >> log2_of(runs_) : thread & (across_ - 1));
    const Vectors start = code_.compute(op_.map, std::span(op_.map.outputs).last(types_.size()),
                                        read(own, index_of(0), 1)[0]);
    const Expr walked = given(grid_call.parts.in_a_block);

    code_.loop(walked, [&](const Expr& step) {
      const Expr tile = code_.let(part + as_word(step));
      const Expr first = code_.let(as_index(tile) * as_index(runs_ * run_length));
      std::vector<Vectors> sums = bring(own, first);
      // Only a start that may be combined any number of times goes into each run.
      if (op_.rounds()) sums[0] = combine(start, sums[0]);
      for (int i = 1; i < run_length; ++i) sums[i] = combine(sums[i - 1], sums[i]);
      Locals earlier(code_, start);
      Locals total(code_, sums.back());
      combine_runs(earlier, total);
      const Expr leads = code_.let(own.exists && run_ == 0 && tile + 1 < tiles_);
      if (only_sums) return code_.when(leads, [&] { set_node(own.number, tile, total.get()); });

      Locals rest(code_, {tile});
      code_.loop(popcount(tile), [&](const Expr& /*level*/) {
        const Expr end = rest.get()[0];
        earlier.set(combine(node(own.number, end - 1), earlier.get()));
        rest.set({end & (end - 1)});
      });
      const Vectors before = earlier.get();
      for (Vectors& sum : sums) sum = combine(before, sum);
      deliver(sums);
      code_.when(leads && walked > 1, [&] {
        code_.loop(popcount(tile & ~(tile + 1)), [&](const Expr& level) {
          total.set(combine(node(own.number, tile - (word_of(1) << as_word(level))), total.get()));
        });
        set_node(own.number, tile, total.get());
      });
      code_.barrier();
    });
  }

  /// A block takes one column. Nothing needs the last tile's sum.
  void write_tree() {
    const Expr count = code_.let(tiles_ - 1);
    code_.loop(log2_of(count), [&](const Expr& level) {
      const Expr half = code_.let(word_of(1) << as_word(level));
      const Expr groups = code_.let(count >> (as_word(level) + 1));
      code_.loop(
          (groups + (grid_.threads - 1) - GridCode::thread()) / grid_.threads,
          [&](const Expr& turn) {
            const Expr last =
                code_.let((as_word(turn) * grid_.threads + GridCode::thread() + 1) * 2 * half - 1);
            set_node(GridCode::block(), last,
                     combine(node(GridCode::block(), last - half), node(GridCode::block(), last)));
          });
      code_.barrier();
    });
  }

 private:
  struct Column {
    Expr number;  // past the last, that again
    Expr exists;
    Vectors origins;  // in each operand
  };

  Column column(const Expr& in_block) {
    const Expr wanted = code_.let(first_column_ + in_block);
    Column own{code_.let(min(wanted, given(grid_call.count) - 1)),
               code_.let(wanted < given(grid_call.count))};
    const Vectors quotients = code_.quotients(own.number, 0, runtime::most_kept_axes);
    for (size_t operand = 0; operand < code_.operand_count(); ++operand)
      own.origins.push_back(code_.locate(operand, quotients, 0, Halide::Int(64)));
    return own;
  }

  Vectors combine(const Vectors& earlier, const Vectors& later) {
    return code_.combine(op_, earlier, later);
  }

  /// Each accumulator has a word of its own.
  [[nodiscard]] Expr place_of_node(const Expr& column, const Expr& tile, size_t i) const {
    const Expr node = as_index(column) * as_index(tiles_) + as_index(tile);
    return (node * static_cast<int>(types_.size()) + static_cast<int>(i)) * (8 / types_[i].bytes());
  }
  Vectors node(const Expr& column, const Expr& tile) {
    Vectors values;
    for (size_t i = 0; i < types_.size(); ++i)
      values.push_back(code_.let(
          Statements::load(types_[i], GridCode::work_buffer, place_of_node(column, tile, i), 1)));
    return values;
  }
  void set_node(const Expr& column, const Expr& tile, const Vectors& values) {
    for (size_t i = 0; i < types_.size(); ++i)
      code_.store(GridCode::work_buffer, place_of_node(column, tile, i), values[i]);
  }

  void combine_runs(Locals& earlier, Locals& total) {
    code_.loop(log2_of(runs_), [&](const Expr& level) {
      const Expr distance = code_.let(word_of(1) << as_word(level));
      const Vectors own = total.get();
      const Vectors theirs = code_.exchange_in_block(own, by_rows_ ? distance : distance * across_);
      const Expr is_later = code_.let((run_ & distance) != 0);
      total.set(combine(select_each(is_later, theirs, own), select_each(is_later, own, theirs)));
      earlier.set(select_each(is_later, combine(theirs, earlier.get()), earlier.get()));
    });
  }

  [[nodiscard]] bool is_wide(size_t operand, int lanes) const {
    return lanes > 1 && (grid_.wide >> operand & 1) != 0;
  }
  Expr locate(size_t operand, const Column& column, const Expr& position) {
    if ((grid_.wide >> operand & 1) != 0) return column.origins[operand] + position;
    return column.origins[operand] +
           position * GridCode::term(operand, runtime::most_kept_axes, Halide::Int(64));
  }
  /// The inputs at each of some neighbouring positions.
  std::vector<Vectors> read(const Column& column, const Expr& position, int lanes) {
    std::vector<Vectors> all(lanes);
    for (size_t input = 0; input < op_.map.inputs.size(); ++input) {
      const Vectors wide =
          is_wide(input, lanes)
              ? code_.unpack(input, code_.read_wide(input, locate(input, column, position), lanes),
                             lanes)
              : Vectors();
      for (int lane = 0; lane < lanes; ++lane)
        all[lane].push_back(wide.empty() ? code_.read(input, locate(input, column, position + lane))
                                         : wide[lane]);
    }
    return all;
  }

  /// What a thread loads and stores at once. Its neighbours take what lies next to that.
  struct Item {
    Column column;
    Expr position;
    Expr slot;  // in shared memory
  };
  std::vector<Item> items(const Column& own, const Expr& first) {
    std::vector<Item> all;
    for (int i = 0; i < run_length / grid_.vector; ++i) {
      if (!by_rows_) {
        all.push_back({own, code_.let(first + as_index(run_ * run_length) + i)});
        continue;
      }
      // A warp keeps to the runs of its own threads.
      const Expr lane = GridCode::thread() % runtime::warp_threads;
      const Expr number = code_.let((GridCode::thread() - lane) * run_length +
                                    (lane + i * runtime::warp_threads) * grid_.vector);
      const Expr length = runs_ * run_length;
      all.push_back({column(number >> log2_of(length)),
                     code_.let(first + as_index(number & (length - 1))),
                     code_.let(number + number / run_length)});
    }
    return all;
  }
  void within_warps() { code_.on_cuda() ? code_.warp_barrier() : code_.barrier(); }

  /// The elements of the thread's run. Past the end, the last come again.
  std::vector<Vectors> bring(const Column& own, const Expr& first) {
    items_ = items(own, first);
    std::vector<Vectors> values;
    for (const Item& item : items_)
      std::ranges::copy(
          read(item.column, code_.let(min(item.position, given(grid_call.length) - grid_.vector)),
               grid_.vector),
          std::back_inserter(values));
    for (Vectors& inputs : values)
      inputs = code_.compute(op_.map, std::span(op_.map.outputs).first(types_.size()), inputs);
    if (!by_rows_) return values;
    for (int i = 0; i < run_length; ++i)
      code_.store_shared(tile_, items_[i / grid_.vector].slot + i % grid_.vector, values[i]);
    within_warps();
    for (int i = 0; i < run_length; ++i) values[i] = code_.load_shared(tile_, own_slot(i));
    return values;
  }
  static Expr own_slot(int i) { return GridCode::thread() * (run_length + 1) + i; }

  void deliver(std::vector<Vectors> results) {
    if (by_rows_) {
      for (int i = 0; i < run_length; ++i) code_.store_shared(tile_, own_slot(i), results[i]);
      within_warps();
      for (int i = 0; i < run_length; ++i)
        results[i] = code_.load_shared(tile_, items_[i / grid_.vector].slot + i % grid_.vector);
    }
    auto next = results.begin();
    for (const Item& item : items_) {
      code_.when(item.column.exists && item.position < given(grid_call.length), [&] {
        for (size_t i = 0; i < types_.size(); ++i) {
          const size_t operand = op_.map.inputs.size() + i;
          Vectors lanes;
          for (int lane = 0; lane < grid_.vector; ++lane) lanes.push_back(next[lane][i]);
          const Expr index = locate(operand, item.column, item.position);
          is_wide(operand, grid_.vector) ? code_.write_wide(operand, index, lanes)
                                         : code_.write(operand, index, lanes[0]);
        }
      });
      next += grid_.vector;
    }
  }

  GridCode& code_;
  const RegionOp& op_;
  const stride0_grid& grid_;
  bool by_rows_;
  std::vector<Halide::Type> types_;
  Expr runs_;    // of a column in a tile
  Expr across_;  // the columns of a tile
  Expr tiles_;   // of a column
  Expr first_column_;
  Expr run_;
  GridCode::Arrays tile_;
  std::vector<Item> items_;
};

class Scan final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "scan"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a thread takes each run of a scan, and blocks share out a long one";
  }
  [[nodiscard]] bool reduces() const override { return true; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    const RegionOp& op = problem.kernel.lead();
    return problem.target.is_gpu() && op.scans() && (op.rounds() || op.orderless_op());
  }

  /// Otherwise the scanned axis is taken to be the dense one.
  static bool has_dense_columns(const Problem& problem) {
    return problem.is_plain() && problem.row_holds(8);
  }

  [[nodiscard]] Schedule fitted(const Problem& problem, int vector) const {
    Schedule schedule{.family = "scan", .vector = vector, .group = 256};
    while (schedule.group > runtime::warp_threads && !allows(problem, schedule))
      schedule.group /= 2;
    return schedule;
  }
  [[nodiscard]] std::vector<Schedule> untuned(const Problem& problem,
                                              bool /*static_inner*/) const override {
    const Schedule wide = fitted(
        problem,
        16 / std::max(bytes_of(std::ranges::max(problem.kernel.operands(), {}, bytes_of)), 2));
    if (allows(problem, wide)) return {wide, fitted(problem, 1)};
    return {fitted(problem, 1)};
  }
  [[nodiscard]] Schedule start(const Problem& problem) const override {
    return untuned(problem, false).front();
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::vector, {1, 2, 4, 8}}, {&Schedule::group, {64, 128, 256, 512}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    int bytes = 0;
    for (const Element type : problem.kernel.results()) bytes += bytes_of(type);
    return bytes * schedule.group * (run_length + 3) <= most_shared_bytes &&
           (schedule.vector == 1 ||
            (problem.target.device == Device::Cuda && !has_dense_columns(problem)));
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    const Accesses& access = problem.pattern.access;
    if (has_dense_columns(problem))
      return {.access = problem.any_rows(),
              .shortest = 8,
              .grid = {GridForm::ColumnScan, schedule.group, 1}};
    Layout layout{.access = problem.any_access(),
                  .grid = {GridForm::RowScan, schedule.group, schedule.vector}};
    for (size_t i = 0; i < access.size() && schedule.vector > 1; ++i) {
      const bool repeats = i < problem.kernel.inputs.size() && access[i].across == Across::Repeats;
      if (repeats) layout.access[i].across = Across::Repeats;
      layout.grid.wide |= uint64_t{repeats ? 0U : 1U} << i;
    }
    return layout;
  }

  [[nodiscard]] int passes() const override { return 3; }
  void write(GridCode& code, const Schedule& /*schedule*/, const Layout& layout,
             int pass) const override {
    Writer writer(code, layout);
    pass == runtime::SumSums ? writer.write_tree() : writer.write_tiles(pass == runtime::SumTiles);
  }
};

}  // namespace

const GpuFamily& scan_family() {
  static const Scan family;
  return family;
}

}  // namespace stride0
