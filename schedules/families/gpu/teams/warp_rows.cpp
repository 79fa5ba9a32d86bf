#include "schedules/families/gpu/teams/warp_rows.h"

#include <bit>

namespace stride0 {
namespace {

constexpr int warp = runtime::warp_threads;

/// The most that the accumulators of one reduction take. Each counts as 4 bytes or more, so that
/// all are aligned.
int accumulator_bytes(const Kernel& kernel, bool only_if_it_rounds) {
  int most = 0;
  for (const RegionOp& op : kernel.ops) {
    if (!op.reduces() || (only_if_it_rounds && !op.rounds())) continue;
    int bytes = 0;
    for (const Element type : op.results()) bytes += std::max(bytes_of(type), 4);
    most = std::max(most, bytes);
  }
  return most;
}

int dealing_bytes_of_a_warp(const Kernel& kernel, const Layout& layout) {
  return layout.grid.vector > 1 ? accumulator_bytes(kernel, true) * layout.grid.vector * warp : 0;
}

int most_results(const Layout& layout) {
  return layout.grid.form == runtime::GridForm::LongRows ? runtime::most_row_segments : warp;
}

}  // namespace

int shared_bytes_of_warp_rows(const Kernel& kernel, const Layout& layout, int threads) {
  return dealing_bytes_of_a_warp(kernel, layout) * threads / warp +
         accumulator_bytes(kernel, false) * (most_results(layout) + threads - warp);
}

WarpRows::WarpRows(GridCode& code, const Layout& layout)
    : Team(code, layout,
           layout.grid.unroll + (layout.grid.form == runtime::GridForm::LongRows ? 0 : 1)),
      lane_(code.let(GridCode::thread() % warp)),
      team_(code.quotient(GridCode::thread() / warp, grid_call.by_runs)),
      run_(code.let(GridCode::thread() / warp - team_ * given(grid_call.runs))),
      dealing_place_(code.reserve(dealing_bytes_of_a_warp(code.kernel(), layout) *
                                  code.most_threads() / warp)),
      results_place_(code.reserve(accumulator_bytes(code.kernel(), false) * most_results(layout))) {
}

void WarpRows::write() {
  const Expr row = code_.let(GridCode::block() * given(grid_call.teams) + team_);
  take_segment(word_of(0), as_word(given(grid_call.length)), row < given(grid_call.count));
  sit_at(min(row, given(grid_call.count) - 1));
  load_ahead();
  run_ops();
}

WarpRows::Deal WarpRows::deal(const Expr& length, bool may_be_short) {
  const Expr lanes = may_be_short
                         ? code_.let(word_of(1) << log2_of(min(length, runtime::most_lanes)))
                         : word_of(runtime::most_lanes);
  const Expr left_over = code_.let(length & (lanes - 1));
  return {lanes, code_.let(length - left_over), left_over};
}

void WarpRows::take_segment(const Expr& first, const Expr& length, const Expr& exists) {
  deal_ = deal(code_.let(length), layout_.shortest < runtime::most_lanes);
  first_ = code_.let(first);
  const Expr own = code_.let(run_ * (run_length * warp) + lane_ * grid_.vector);
  own_ = code_.let(as_index(first_ + own));
  ahead_ = code_.let(Halide::cast<int32_t>(deal_.whole - own));
  exists_ = code_.let(exists);
}

int WarpRows::lanes_of(int item) const {
  return item == origin || is_left_over(item) ? 1 : grid_.vector;
}

void WarpRows::if_present(int item, const Statements::Body& body) {
  code_.when(is_left_over(item) ? deal_.left_over != 0 : item * warp * grid_.vector < ahead_, body);
}

Expr WarpRows::left_over_position(const Deal& deal) const {
  return deal.whole + deal.left_over - deal.lanes + min(lane_, deal.lanes - 1);
}

Expr WarpRows::takes_left_over(const Deal& deal) const {
  return lane_ < deal.lanes && lane_ + deal.left_over >= deal.lanes;
}

Expr WarpRows::distance(size_t operand, int item, int lane) {
  if (item == origin) return index_of(0);
  const Expr position = is_left_over(item) ? as_index(first_ + left_over_position(deal_))
                                           : own_ + item * warp * grid_.vector;
  if (layout_.access[operand].along == Along::Dense) return position + lane;
  // A vector keeps to the innermost axis.
  return along_reduced_axes(operand, position) +
         GridCode::term(operand, runtime::most_kept_axes, Halide::Int(64)) * lane;
}

Expr WarpRows::stores(int item, int /*lane*/) {
  if (item == origin) return exists_ && (run_ | lane_) == 0;
  return is_left_over(item) ? exists_ && run_ == 0 && takes_left_over(deal_) : exists_;
}

GridCode::Arrays WarpRows::results_of(const RegionOp& op) {
  return code_.arrays_at(results_place_, storage_of(op.results()), most_results(layout_));
}

/// The thread's lane in each round that the warp's items of this number hold.
Team::Lanes WarpRows::rounds_of(const RegionOp& op, int item) {
  Sums own(code_, Lanes(grid_.vector, identity(op)));
  if_present(item, [&] { own.set(elements(op, item)); });
  Lanes rounds = own.get();
  if (grid_.vector == 1) return rounds;
  // Each warp keeps to its own bytes, whatever their types.
  const int pitch = dealing_bytes_of_a_warp(code_.kernel(), layout_);
  const GridCode::Arrays arrays =
      code_.arrays_at(dealing_place_, types_of(rounds[0]), warp * grid_.vector);
  const auto slot = [&](size_t array, const Expr& index) {
    return GridCode::thread() / warp * (pitch / arrays[array].type.bytes()) + index;
  };
  for (size_t i = 0; i < arrays.size(); ++i)
    for (int lane = 0; lane < grid_.vector; ++lane)
      code_.store_shared(arrays[i], slot(i, lane_ * grid_.vector) + lane, rounds[lane][i]);
  code_.warp_barrier();
  for (size_t i = 0; i < arrays.size(); ++i)
    for (int round = 0; round < grid_.vector; ++round)
      rounds[round][i] = code_.load_shared(arrays[i], slot(i, lane_) + round * warp);
  code_.warp_barrier();
  return rounds;
}

Vectors WarpRows::own_share(const RegionOp& op) {
  if (!op.rounds()) {
    // A selection may meet an element twice.
    Locals sum(code_, op.selects ? elements(op, origin)[0] : identity(op));
    for (int item = 0; item <= grid_.unroll; ++item)
      if_present(item, [&] {
        Vectors own = sum.get();
        for (const Vectors& lane : elements(op, item)) own = code_.combine(op, own, lane);
        sum.set(is_left_over(item)
                    ? select_each(run_ == 0 && takes_left_over(deal_), own, sum.get())
                    : own);
      });
    return sum.get();
  }
  Lanes rounds;
  Vectors sum;
  for (int item = 0; item < grid_.unroll; ++item)
    for (const Vectors& round : rounds_of(op, item)) {
      sum = rounds.empty() ? round : code_.combine(op, sum, round);
      rounds.push_back(round);
    }
  if (!may_take_partial_results(op)) return sum;
  Locals either(code_, sum);
  code_.when(given(grid_call.pairwise) != 0, [&] {
    either.set(pairwise(
        op, 0, run_length, [](int, const Statements::Body& body) { body(); },
        [&](int round) { return Lanes{rounds[round]}; })[0]);
  });
  return either.get();
}

Vectors WarpRows::finish_lanes(const RegionOp& op, const Vectors& sums, const Deal& deal,
                               const std::function<Vectors()>& left_over) {
  Locals own(code_, sums);
  if (op.rounds())
    code_.when(deal.left_over != 0, [&] {
      own.set(select_each(takes_left_over(deal), code_.combine(op, sums, left_over()), sums));
    });
  return across_threads(op, {own.get()}, word_of(warp), warp)[0];
}

void WarpRows::combine_warps(const RegionOp& op, const Vectors& own, const Expr& warp_number,
                             const Expr& warps, const std::function<void(const Vectors&)>& finish) {
  // The block's first warp needs no place.
  const GridCode::Arrays arrays = code_.share(types_of(own), code_.most_threads() - warp);
  const auto pass_on = [&] {
    code_.when(warp_number != 0,
               [&] { code_.store_shared(arrays, GridCode::thread() - warp, own); });
    code_.barrier();
  };
  code_.on_cuda() ? code_.when(warps > 1, pass_on) : pass_on();
  Locals sums(code_, own);
  const auto gather = [&] {
    sums.set(pairwise(
        op, 0, static_cast<int>(std::bit_ceil(unsigned(code_.most_threads() / warp))),
        [&](int other, const Statements::Body& body) { code_.when(other < warps, body); },
        [&](int other) {
          return Lanes{other == 0
                           ? own
                           : code_.load_shared(arrays, GridCode::thread() + (other - 1) * warp)};
        })[0]);
  };
  const auto last_steps = [&] {
    const Vectors result =
        finish_lanes(op, sums.get(), deal_, [&] { return elements(op, grid_.unroll)[0]; });
    code_.when(warp_number == 0, [&] { finish(result); });
  };
  code_.when(warp_number == 0, [&] {
    gather();
    if (code_.on_cuda()) last_steps();
  });
  if (code_.on_cuda()) return;
  // Its exchanges take the whole block, and that memory.
  code_.barrier();
  last_steps();
}

Team::Lanes WarpRows::reduce(const RegionOp& op) {
  const Vectors own = own_share(op);
  const Expr warps = given(grid_call.runs);
  const GridCode::Arrays results = results_of(op);
  Locals result(code_, own);
  const Expr tells_others = code_.on_cuda() ? warps > 1 : Halide::Internal::const_true();
  combine_warps(op, own, run_, warps, [&](const Vectors& sums) {
    result.set(sums);
    code_.when(tells_others && lane_ == 0, [&] { code_.store_shared(results, team_, sums); });
  });
  code_.when(tells_others, [&] {
    code_.barrier();
    result.set(code_.load_shared(results, team_));
  });
  return {result.get()};
}

void write_warp_rows(GridCode& code, const Layout& layout) { WarpRows(code, layout).write(); }

}  // namespace stride0
