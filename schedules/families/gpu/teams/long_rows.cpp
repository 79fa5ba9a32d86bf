// A row of several segments, which one block takes a *chunk* at a time: a segment for each team.
//
// Each reduction is a *sweep* over the chunks, and so are the maps after the last. Sweeps go to and
// fro, so that each starts with the chunk that is still in the registers. The first also leaves as
// many others as fit in the device's spare shared memory. Elements of maps are computed again.
#include "schedules/families/gpu/teams/warp_rows.h"

namespace stride0 {
namespace {

constexpr int warp = runtime::warp_threads;

class LongRows final : public WarpRows {
 public:
  LongRows(GridCode& code, const Layout& layout)
      : WarpRows(code, layout),
        warps_(code.let(given(grid_call.teams) * given(grid_call.runs))),
        row_(code.let(GridCode::block() * given(parts.periods))) {}

  void write_sweeps() {
    std::vector<const RegionOp*> maps;  // that have elements to store
    for (const RegionOp& op : ops_) {
      if (op.reduces()) {
        const Vectors result = sweep_to_reduce(std::exchange(maps, {}), op);
        sit_at(row_);
        finish_results(op, {result});
      } else if (op.is_over_results) {
        map_results(op);
      } else if (std::ranges::count(op.stored, true) > 0) {
        maps.push_back(&op);
      }
    }
    if (!maps.empty()) sweep(maps, [](const Expr&, const Expr&) {});
  }

 private:
  static constexpr const runtime::GridCall::Parts& parts = grid_call.parts;

  Expr stores(int item, int lane) override {
    return item == origin ? GridCode::thread() == 0 : WarpRows::stores(item, lane);
  }

  /// `body` gets the team's segment, and whether there is one.
  void sweep(const std::vector<const RegionOp*>& maps,
             const std::function<void(const Expr&, const Expr&)>& body) {
    const Expr chunks = given(grid_call.blocks);
    code_.loop(chunks, [&](const Expr& step) {
      const Expr chunk = code_.let(sweeps_ % 2 == 0 ? as_word(step) : chunks - 1 - as_word(step));
      const Expr wanted = code_.let(chunk * given(grid_call.teams) + team_);
      const Expr exists = code_.let(wanted < given(parts.count));
      const Expr segment = code_.let(min(wanted, given(parts.count) - 1));
      const Expr period = code_.quotient(segment, parts.by_period);
      const Expr first =
          code_.let((segment - period * given(parts.in_a_period)) * given(parts.length));
      take_segment(first, min(given(parts.length), given(parts.period) - first), exists);
      sit_at(row_ + period);
      bring(chunk, step);
      for (const RegionOp* const op : maps) map_elements(*op);
      body(segment, exists);
      forget_elements();
    });
    ++sweeps_;
  }

  void bring(const Expr& chunk, const Expr& step) {
    if (!code_.on_cuda() || grid_.held_bytes == 0)
      return sweeps_ == 0 ? load_ahead() : code_.when(step != 0, [&] { load_ahead(); });
    const Expr threads = warps_ * warp;
    const Expr chunk_bytes = code_.let(threads * grid_.held_bytes);
    const Expr spare =
        Halide::Internal::Variable::make(Halide::UInt(32), GridCode::spare_bytes_variable);
    // Unless all fit, the first is left out, since a sweep ends with it.
    const Expr slot = code_.let(chunk - as_word(given(grid_call.blocks) * chunk_bytes > spare));
    const Expr is_kept = code_.let(slot < spare / chunk_bytes);
    // A thread reads back only what it has put there.
    const auto through_spare_memory = [&](bool puts) {
      int before = 0;
      for_each_held([&](size_t /*input*/, int /*item*/, Locals& held) {
        Vectors values = held.get();
        const Halide::Type type = values[0].type();
        const int count = static_cast<int>(values.size());
        const Expr first = code_.let(Halide::cast<int32_t>(
            (slot * chunk_bytes + threads * before) / type.bytes() + GridCode::thread() * count));
        for (int i = 0; i < count; ++i) {
          if (puts) code_.store(GridCode::spare_buffer, first + i, values[i]);
          values[i] = Statements::load(type, GridCode::spare_buffer, first + i, 1);
        }
        if (!puts) held.set(values);
        before += count * type.bytes();
      });
    };
    if (sweeps_ == 0) {
      load_ahead();
      code_.when(is_kept, [&] { through_spare_memory(true); });
    } else {
      code_.when(step != 0, [&] {
        code_.when(is_kept, [&] { through_spare_memory(false); }, [&] { load_ahead(); });
      });
    }
  }

  Vectors sweep_to_reduce(const std::vector<const RegionOp*>& maps, const RegionOp& op) {
    const GridCode::Arrays results = results_of(op);
    const auto keep_at = [&](const Expr& slot, const Expr& is_wanted) {
      return [&, slot, is_wanted](const Vectors& sums) {
        code_.when(is_wanted && lane_ == 0, [&] { code_.store_shared(results, slot, sums); });
      };
    };
    Vectors result;
    if (op.rounds()) {
      sweep(maps, [&](const Expr& segment, const Expr& exists) {
        combine_warps(op, own_share(op), run_, given(grid_call.runs), keep_at(segment, exists));
        code_.barrier();
      });
      result = combine_segments(op, results);
    } else {
      sit_at(row_);
      Locals sum(code_, op.selects ? elements(op, origin)[0] : identity(op));
      sweep(maps, [&](const Expr& /*segment*/, const Expr& exists) {
        code_.when(exists, [&] { sum.set(combine_either_way(op, sum.get(), own_share(op))); });
      });
      combine_warps(op, sum.get(), GridCode::thread() / warp, warps_,
                    keep_at(word_of(0), Halide::Internal::const_true()));
      code_.barrier();
      result = code_.load_shared(results, word_of(0));
    }
    code_.barrier();
    return result;
  }

  /// Their results form a row, whose lanes are combined pairwise. Each warp does that for itself.
  Vectors combine_segments(const RegionOp& op, const GridCode::Arrays& results) {
    const Deal segments = deal(given(parts.count), true);
    Locals sums(code_, identity(op));
    code_.when(lane_ < segments.lanes, [&] {
      sums.set(pairwise(
          op, 0, runtime::most_row_segments / warp,
          [&](int round, const Statements::Body& body) {
            code_.when(round * warp < segments.whole, body);
          },
          [&](int round) { return Lanes{code_.load_shared(results, lane_ + round * warp)}; })[0]);
    });
    return finish_lanes(op, sums.get(), segments,
                        [&] { return code_.load_shared(results, left_over_position(segments)); });
  }

  Expr warps_;
  Expr row_;  // its first period, among the kept positions
  int sweeps_ = 0;
};

}  // namespace

void write_long_rows(GridCode& code, const Layout& layout) {
  LongRows(code, layout).write_sweeps();
}

}  // namespace stride0
