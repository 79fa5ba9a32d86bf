// Matrix products and convolutions on a GPU. A block takes a tile of the results, and a thread
// `vector` columns and `unroll` rows of it. The factors pass through shared memory a few terms at a
// time. Groups of threads may take several chains side by side, which suits a matrix and a vector.
// The kernel's further ops, its epilogue, then work on the results in the registers.
#include "lowering/emit/funcs.h"
#include "lowering/emit/grid_code.h"
#include "lowering/emit/runs.h"
#include "lowering/math/conversions.h"
#include "schedules/budget.h"

namespace stride0 {
namespace {

using runtime::most_side_axes;

constexpr int batch_slot = 2 * most_side_axes;
constexpr int terms_slot = batch_slot + runtime::most_batch_axes;
/// Enough for the chains of a segment, even if each has only half the terms that it may.
constexpr int most_levels = 8;

/// The sizes of a block's work.
struct Tile {
  int bytes;               // of a result
  int threads;             // of a chain
  std::array<int, 2> own;  // the columns and the rows of a thread
  std::array<int, 2> extents;
  int depth = 32;  // the terms that are in shared memory at once

  Tile(const Kernel& kernel, const Schedule& schedule)
      : bytes(bytes_of(kernel.lead().results()[0])),
        threads(schedule.group / schedule.chains),
        own{schedule.vector, schedule.unroll},
        extents{threads * schedule.unroll / schedule.rows * schedule.vector, schedule.rows} {
    constexpr int most_held_bytes = 128;
    constexpr int most_written_products = 512;
    while (depth > 1 &&
           (std::max(extents[0], extents[1]) * depth * bytes > threads * most_held_bytes ||
            own[0] * own[1] * depth > most_written_products))
      depth /= 2;
  }

  /// The elements of a thread that lie side by side, so that it loads them at once.
  [[nodiscard]] int together(int side) const { return std::min(own[side], 16 / bytes); }
  /// What is spare keeps the terms in different banks.
  [[nodiscard]] int pitch(int side) const {
    return extents[side] + (extents[side] > 1 ? together(side) : 0);
  }
};

int loaded_together(Element type) { return 16 / std::max(bytes_of(type), 4); }

class Writer {
 public:
  Writer(GridCode& code, const Schedule& schedule, const Layout& layout)
      : code_(code),
        kernel_(code.kernel()),
        layout_(layout),
        grid_(layout.grid),
        tile_(kernel_, schedule),
        type_(kernel_.lead().results()[0]),
        thread_(code.let(GridCode::thread() % tile_.threads)),
        group_(code.let(GridCode::thread() / tile_.threads)) {}

  void write() {
    Expr rest = GridCode::block();
    for (const int side : {0, 1}) {
      const auto& given_side = grid_call.sides[input_of(side)];
      const Expr next = code_.quotient(rest, given_side.by_tiles);
      first_[side] = code_.let((rest - next * given(given_side.tiles)) * tile_.extents[side]);
      positions_[side] = given(given_side.positions);
      rest = next;
      shared_[side] =
          code_.keep({storage_of(type_)}, grid_.chains * tile_.depth * tile_.pitch(side))[0];
    }
    batch_ = code_.quotients(rest, batch_slot, runtime::most_batch_axes);
    for (const int side : {0, 1}) plan_loads(side);
    store_results(sum_chains());
  }

 private:
  /// Some neighbouring elements of a factor that this thread brings into shared memory.
  struct Load {
    Expr origin;  // of its position
    Expr term;    // among those of a step
    Expr slot;
  };

  /// The columns are side 0, and the rows side 1.
  [[nodiscard]] int input_of(int side) const {
    return layout_.access[0].along == Along::Columns ? side : 1 - side;
  }
  [[nodiscard]] bool is_wide(size_t operand) const { return (grid_.wide >> operand & 1) != 0; }
  [[nodiscard]] bool is_along_terms(int side) const {
    return layout_.access[input_of(side)].across != Across::Apart;
  }
  [[nodiscard]] int lanes_of(int side) const {
    return is_wide(input_of(side)) ? loaded_together(kernel_.inputs[input_of(side)]) : 1;
  }
  [[nodiscard]] Expr constant(double value) const {
    return Real(code_.target(), zeros_of({storage_of(type_)})[0]).constant(value).expr();
  }

  Expr along_side(size_t operand, int side, const Expr& position) {
    const int slot = input_of(side) * most_side_axes;
    return code_.locate(operand, code_.quotients(position, slot, most_side_axes), slot,
                        Halide::Int(64));
  }

  /// Neighbouring threads take what is neighbouring in memory. Those that a small tile has no
  /// element for repeat another's.
  void plan_loads(int side) {
    const int lanes = lanes_of(side);
    const int extent = tile_.extents[side];
    const int count = extent * tile_.depth / lanes;
    const int across = (is_along_terms(side) ? tile_.depth : extent) / lanes;
    const Expr batch = code_.locate(input_of(side), batch_, batch_slot, Halide::Int(64));
    for (int first = 0; first < count; first += tile_.threads) {
      const Expr own = count < tile_.threads ? thread_ % count : thread_;
      const Expr near =
          code_.let((across > tile_.threads ? own + first % across : own % across) * lanes);
      const Expr far = code_.let(own / across + first / across);
      const Expr position = is_along_terms(side) ? far : near;
      const Expr term = is_along_terms(side) ? near : far;
      const Expr clamped =
          min(first_[side] + position, positions_[side] - (is_along_terms(side) ? 1 : lanes));
      loads_[side].push_back(
          {code_.let(batch + along_side(input_of(side), side, clamped)), term,
           code_.let((group_ * tile_.depth + term) * tile_.pitch(side) + position)});
    }
  }

  /// The terms from `done` on of a chain that starts at `first`.
  void fetch(std::array<std::vector<Locals>, 2>& held, const Expr& first, const Expr& length,
             const Expr& done) {
    for (const int side : {0, 1}) {
      const size_t input = input_of(side);
      held[side].resize(loads_[side].size(), Locals(code_));
      for (size_t i = 0; const Load& load : loads_[side]) {
        const Expr term =
            min(done + load.term, length - (is_along_terms(side) ? lanes_of(side) : 1));
        const Expr index =
            load.origin + code_.locate(input,
                                       code_.quotients(first + term, terms_slot, layout_.rank),
                                       input_of(1 - side) * most_side_axes, Halide::Int(64));
        held[side][i++].set(is_wide(input) ? code_.read_wide(input, index, lanes_of(side))
                                           : Vectors{code_.read(input, index)});
      }
    }
  }

  /// Past the chain's end the products are -0, which changes no sum.
  void put(const std::array<std::vector<Locals>, 2>& held, const Expr& length, const Expr& done) {
    const RegionOp& op = kernel_.lead();
    for (const int side : {0, 1}) {
      const size_t input = input_of(side);
      for (size_t i = 0; const Load& load : loads_[side]) {
        Vectors values = held[side][i++].get();
        if (is_wide(input)) values = code_.unpack(input, values, lanes_of(side));
        const Expr exists = code_.let(done + load.term < length);
        for (int lane = 0; lane < std::ssize(values); ++lane) {
          const Expr factor =
              code_.let(convert(code_.target(), values[lane], op.map.inputs[input], type_));
          code_.store_shared(shared_[side],
                             load.slot + lane * (is_along_terms(side) ? tile_.pitch(side) : 1),
                             select(exists, factor, constant(side == 0 ? 0.0 : -0.0)));
        }
      }
    }
  }

  /// Within the tile. A thread's groups lie far apart, so that a warp's loads are neighbours.
  [[nodiscard]] Expr position_of(int side, int number) const {
    const int across = tile_.extents[0] / tile_.own[0];
    const int together = tile_.together(side);
    const int threads = tile_.extents[side] / tile_.own[side];
    return (side == 0 ? thread_ % across : thread_ / across) * together +
           (number / together * threads * together + number % together);
  }

  /// Row by row.
  Vectors add_products(Vectors sums) {
    for (int term = 0; term < tile_.depth; ++term) {
      Vectors factors[2];
      for (const int side : {0, 1})
        for (int i = 0; i < tile_.own[side]; ++i)
          factors[side].push_back(code_.load_shared(
              shared_[side],
              (group_ * tile_.depth + term) * tile_.pitch(side) + position_of(side, i)));
      for (size_t i = 0; i < sums.size(); ++i)
        sums[i] = code_.let(rounded_once(real(factors[0][i % tile_.own[0]]),
                                         real(factors[1][i / tile_.own[0]]), real(sums[i]))
                                .expr());
    }
    return sums;
  }
  [[nodiscard]] Real real(const Expr& value) const { return {code_.target(), value}; }
  Vectors added(const Vectors& earlier, Vectors later) {
    for (size_t i = 0; i < later.size(); ++i)
      later[i] = code_.let((real(earlier[i]) + real(later[i])).expr());
    return later;
  }

  void sum_a_chain(Locals& sums, const Expr& chain) {
    const auto& chains = grid_call.parts;
    const Expr period = code_.quotient(chain, chains.by_period);
    const Expr skipped =
        code_.let((chain - period * given(chains.in_a_period)) * given(chains.length));
    const Expr first = code_.let(period * given(chains.period) + skipped);
    const Expr length = code_.let(min(given(chains.length), given(chains.period) - skipped));
    const Expr steps = code_.let(
        ((grid_.chains > 1 ? given(chains.length) : length) + (tile_.depth - 1)) / tile_.depth);
    std::array<std::vector<Locals>, 2> held;
    fetch(held, first, length, word_of(0));
    code_.loop(steps, [&](const Expr& step) {
      const Expr done = code_.let(as_word(step) * tile_.depth);
      put(held, length, done);
      code_.barrier();
      // The next terms are on their way while these are multiplied.
      code_.when(as_word(step) + 1 < steps,
                 [&] { fetch(held, first, length, code_.let(done + tile_.depth)); });
      sums.set(add_products(sums.get()));
      code_.barrier();
    });
  }

  Vectors sum_chains() {
    const int count = tile_.own[0] * tile_.own[1];
    const Expr chains = given(grid_call.parts.count);
    const Expr rounds = code_.let((chains + (grid_.chains - 1)) / grid_.chains);
    const Accumulators waiting(code_, std::vector(count, type_), 1, most_levels);
    Locals sums(code_, Vectors(count, constant(0)));
    code_.loop(rounds, [&](const Expr& round) {
      const Expr chain = code_.let(as_word(round) * grid_.chains + group_);
      sums.set(Vectors(count, constant(0)));
      sum_a_chain(sums, code_.let(min(chain, chains - 1)));
      if (grid_.chains > 1)
        sums.set(select_each(chain < chains, sums.get(), Vectors(count, constant(-0.0))));
      for (int distance = tile_.threads; distance < grid_.threads; distance *= 2)
        sums.set(added(sums.get(), code_.exchange_in_block(sums.get(), word_of(distance))));
      const Expr is_last = code_.let(as_word(round) + 1 == rounds);
      for_each_level(code_, code_.let(select(is_last, round, levels_due(round))),
                     [&](const Expr& level) {
                       sums.set(added(waiting.load(1, index_of(0), level), sums.get()));
                     });
      code_.when(!is_last, [&] { waiting.store(sums.get(), index_of(0), level_after(round)); });
    });
    return sums.get();
  }

  void store_results(const Vectors& sums) {
    const int lanes = tile_.together(0);
    for (size_t i = 0; i < sums.size(); i += is_together() ? lanes : 1) {
      const Expr column = code_.let(first_[0] + position_of(0, static_cast<int>(i) % tile_.own[0]));
      const Expr row = code_.let(first_[1] + position_of(1, static_cast<int>(i) / tile_.own[0]));
      code_.when(group_ == 0 && column < positions_[0] && row < positions_[1], [&] {
        run_epilogue(std::span(sums).subspan(i, is_together() ? lanes : 1), column, row);
      });
    }
  }
  [[nodiscard]] bool is_together() const { return is_wide(code_.operand_count() - 1); }

  /// For the results in some neighbouring columns.
  void run_epilogue(std::span<const Expr> sums, const Expr& column, const Expr& row) {
    const int lanes = static_cast<int>(sums.size());
    const auto locate = [&](size_t operand, int lane) {
      return code_.let(code_.locate(operand, batch_, batch_slot, Halide::Int(64)) +
                       along_side(operand, 0, column) + along_side(operand, 1, row) +
                       GridCode::term(operand, input_of(0) * most_side_axes, Halide::Int(64)) *
                           lane);
    };
    const auto read = [&](size_t input) {
      if (is_wide(input))
        return code_.unpack(input, code_.read_wide(input, locate(input, 0), lanes), lanes);
      Vectors values;
      for (int lane = 0; lane < lanes; ++lane)
        values.push_back(code_.read(input, locate(input, lane)));
      return values;
    };
    std::vector<Vectors> values = {{sums.begin(), sums.end()}};  // of all ops, for each lane
    size_t operand = kernel_.inputs.size();
    for (const RegionOp& op : kernel_.ops) {
      if (!op.reduces()) {
        std::vector<Vectors> inputs(lanes);
        for (const int source : op.sources)
          for (int lane = 0; const Expr& value : source < 0 ? values[~source] : read(source))
            inputs[lane++].push_back(value);
        values.resize(values.size() + op.stored.size());
        for (const Vectors& lane : inputs)
          for (auto own = values.end() - std::ssize(op.stored);
               const Expr& value : code_.compute(op.map, op.map.outputs, lane))
            own++->push_back(value);
      }
      for (auto own = values.end() - std::ssize(op.stored); const bool is_stored : op.stored) {
        if (is_stored && is_together()) code_.write_wide(operand, locate(operand, 0), *own);
        if (is_stored && !is_together()) code_.write(operand, locate(operand, 0), own->front());
        operand += is_stored ? 1 : 0;
        ++own;
      }
    }
  }

  GridCode& code_;
  const Kernel& kernel_;
  const Layout& layout_;
  const stride0_grid& grid_;
  Tile tile_;
  Element type_;
  Expr thread_;  // within its group
  Expr group_;
  Vectors batch_;  // its quotients
  // For each side.
  std::array<Expr, 2> first_;
  std::array<Expr, 2> positions_;
  std::array<GridCode::Shared, 2> shared_;
  std::array<std::vector<Load>, 2> loads_;
};

class ProductTiles final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "product_tiles"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a block computes a tile of a product from factors in shared memory, and then its "
           "epilogue";
  }
  [[nodiscard]] bool reduces() const override { return true; }
  [[nodiscard]] bool multiplies() const override { return true; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.target.is_gpu() && problem.kernel.lead().order == RegionOp::InChains &&
           (problem.kernel.ops.size() > 1 || problem.kernel.suits_tiles());
  }

  static bool is_thin(const Problem& problem) {
    return std::ranges::count(std::span(problem.pattern.access).first(2), Along::Expands,
                              &Access::along) > 0;
  }
  static bool takes_any_call(const Problem& problem) {
    return problem.pattern.access[0].along == Along::Strided;
  }
  static Schedule square(int own, int wide) {
    return {.family = "product_tiles",
            .vector = own,
            .unroll = own,
            .rows = 16 * own,
            .wide = wide,
            .group = 256};
  }
  static Schedule thin(int chains, int wide) {
    return {
        .family = "product_tiles", .wide = wide, .group = chains > 2 ? 256 : 128, .chains = chains};
  }

  [[nodiscard]] std::vector<Schedule> untuned(const Problem& problem,
                                              bool /*static_inner*/) const override {
    if (takes_any_call(problem)) return {square(4, 0)};
    std::vector<Schedule> schedules =
        is_thin(problem) ? std::vector{thin(8, 1), thin(8, 0), thin(1, 1), thin(1, 0)}
                         : std::vector{square(8, 1), square(4, 1), square(4, 0)};
    std::erase_if(schedules, [&](const Schedule& schedule) { return !allows(problem, schedule); });
    return schedules;
  }
  [[nodiscard]] Schedule start(const Problem& problem) const override {
    return untuned(problem, false).front();
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& problem) const override {
    if (is_thin(problem))
      return {{&Schedule::wide, {0, 1}},
              {&Schedule::group, {128, 256}},
              {&Schedule::chains, {1, 2, 4, 8, 16}}};
    return {{&Schedule::vector, {4, 8}},
            {&Schedule::unroll, {4, 8}},
            {&Schedule::rows, {32, 64, 128}},
            {&Schedule::wide, {0, 1}},
            {&Schedule::group, {128, 256}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    const Tile tile(problem.kernel, schedule);
    const int results = schedule.vector * schedule.unroll;
    return results * tile.bytes <= 256 && tile.extents[0] <= 256 &&
           tile.extents[0] >= 4 * schedule.vector && tile.depth >= 4 &&
           (results <= 16 || Budget(problem).allows(results / 4)) &&
           (tile.pitch(0) + tile.pitch(1)) * tile.depth * schedule.chains * tile.bytes +
                   schedule.group * tile.bytes <=
               most_shared_bytes &&
           (schedule.wide == 0 || problem.target.device == Device::Cuda);
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    const Tile tile(problem.kernel, schedule);
    const Accesses& access = problem.pattern.access;
    Layout layout{.access = problem.any_access(),
                  .path = runtime::Panels,
                  .rank = std::min(problem.pattern.axes, runtime::most_reduced_axes),
                  .columns = tile.extents[0],
                  .rows = tile.extents[1],
                  .grid = {.form = runtime::GridForm::Product,
                           .threads = schedule.group,
                           .vector = tile.together(0),
                           .chains = schedule.chains},
                  .snug = schedule.chains > 1 || schedule.vector * schedule.unroll > 16};
    if (takes_any_call(problem)) return layout;
    std::copy_n(access.begin(), 2, layout.access.begin());
    if (schedule.wide == 0) return layout;
    const auto outputs = std::span(access).subspan(problem.kernel.inputs.size());
    const bool stores_wide =
        tile.together(0) > 1 &&
        std::ranges::count(outputs, Across::Packed, &Access::across) == std::ssize(outputs);
    for (size_t i = 0; i < access.size(); ++i) {
      // The windows of a convolution are rarely aligned along their side.
      const bool is_wide = i < 2 ? access[i].along != Along::Expands &&
                                       (layout.rank == 1 || access[i].across == Across::Packed)
                                 : stores_wide && access[i].along != Along::Strided;
      if (!is_wide) continue;
      layout.access[i] = access[i];
      layout.grid.wide |= uint64_t{1} << i;
    }
    return layout;
  }

  void write(GridCode& code, const Schedule& schedule, const Layout& layout,
             int /*pass*/) const override {
    Writer(code, schedule, layout).write();
  }
};

}  // namespace

const GpuFamily& product_tiles_family() {
  static const ProductTiles family;
  return family;
}

}  // namespace stride0
