// A row of up to a few rounds of lanes. A thread takes `vector` lanes of each round, so several
// rows share a warp.
#include "schedules/families/gpu/teams/team.h"

namespace stride0 {
namespace {

class ShortRows final : public Team {
 public:
  ShortRows(GridCode& code, const Layout& layout)
      : Team(code, layout, layout.grid.unroll + 1),
        across_(layout.shortest >= runtime::most_lanes ? word_of(runtime::most_lanes / grid_.vector)
                                                       : given(grid_call.across)),
        lanes_(code.let(across_ * grid_.vector)),
        side_(code.let(GridCode::thread() & (across_ - 1))),
        length_(as_word(given(grid_call.length))),
        rounds_(code.let(length_ >> log2_of(lanes_))),
        left_over_(code.let(length_ & (lanes_ - 1))) {}

  void write() {
    const Expr row = code_.let(GridCode::block() * given(grid_call.teams) +
                               (GridCode::thread() >> log2_of(across_)));
    exists_ = code_.let(row < given(grid_call.count));
    sit_at(min(row, given(grid_call.count) - 1));
    load_ahead();
    run_ops();
  }

 private:
  [[nodiscard]] bool is_left_over(int item) const { return item == grid_.unroll; }
  /// Without wide accesses, neighbouring threads take neighbouring lanes.
  [[nodiscard]] Expr lane_number(int lane) const {
    return grid_.wide != 0 ? side_ * grid_.vector + lane : side_ + across_ * lane;
  }
  [[nodiscard]] Expr takes_left_over(int lane) const {
    return lane_number(lane) + left_over_ >= lanes_;
  }

  [[nodiscard]] int lanes_of(int item) const override { return item == origin ? 1 : grid_.vector; }
  void if_present(int item, const Statements::Body& body) override {
    if (item == 0) return body();
    code_.when(is_left_over(item) ? left_over_ != 0 : item < rounds_, body);
  }
  /// Its terms are apart, so that an item's distance can become a part of the instruction.
  Expr distance(size_t operand, int item, int lane) override {
    if (item == origin) return index_of(0);
    const Expr first = is_left_over(item) ? length_ - lanes_ : word_of(0);
    const Expr apart = grid_.wide != 0 ? index_of(lane) : as_index(across_) * lane;
    const Expr position = as_index(first + lane_number(0)) +
                          (as_index(lanes_) * (is_left_over(item) ? 0 : item) + apart);
    return layout_.access[operand].along == Along::Dense ? position
                                                         : along_reduced_axes(operand, position);
  }
  Expr stores(int item, int lane) override {
    if (item == origin) return exists_ && side_ == 0;
    return is_left_over(item) ? exists_ && takes_left_over(lane) : exists_;
  }

  Lanes reduce(const RegionOp& op) override {
    Sums sums(code_, in_sequence_or_pairwise(op, grid_.unroll));
    if_present(grid_.unroll, [&] {
      const Lanes before = sums.get();
      Lanes after = combine(op, before, elements(op, grid_.unroll));
      for (int lane = 0; lane < grid_.vector; ++lane)
        after[lane] = select_each(takes_left_over(lane), after[lane], before[lane]);
      sums.set(after);
    });
    Lanes lanes = sums.get();
    const auto within_the_thread = [&] {
      for (size_t half = lanes.size() / 2; half > 0; half /= 2)
        for (size_t lane = 0; lane < half; ++lane)
          lanes[lane] = combine_either_way(op, lanes[lane], lanes[lane + half]);
      lanes.resize(1);
    };
    if (grid_.wide == 0 || !op.rounds()) within_the_thread();
    lanes = across_threads(op, lanes, across_, runtime::most_lanes / grid_.vector);
    within_the_thread();
    return lanes;
  }

  Expr across_;  // the threads of a team
  Expr lanes_;
  Expr side_;  // which of those threads
  Expr length_;
  Expr rounds_;
  Expr left_over_;  // the elements after the last whole round
  Expr exists_;     // past the last row, a team takes that again
};

}  // namespace

void write_short_rows(GridCode& code, const Layout& layout) { ShortRows(code, layout).write(); }

}  // namespace stride0
