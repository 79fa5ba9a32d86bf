// A column, or a part of a long one. A thread holds one run of `vector` columns, and the runs
// combine pairwise through shared memory.
#include "schedules/families/gpu/teams/team.h"

namespace stride0 {
namespace {

class Columns final : public Team {
 public:
  Columns(GridCode& code, const Layout& layout) : Team(code, layout, layout.grid.unroll) {}

  void write() {
    const Expr across = given(grid_call.across);
    run_ = code_.quotient(GridCode::thread(), grid_call.by_across);
    part_ = code_.quotient(GridCode::block(), grid_call.by_blocks);
    const Expr block = GridCode::block() - part_ * given(grid_call.blocks);
    const Expr column = code_.let(((block - run_) * across + GridCode::thread()) * grid_.vector);
    exists_ = code_.let(column < given(grid_call.count));
    const Expr most = as_index(given(grid_call.runs)) * run_length;
    const Expr begin = code_.let(as_index(part_) * most);
    const Expr in_part = code_.let(as_word(min(given(grid_call.length) - begin, most)));
    runs_ = code_.let((in_part + (run_length - 1)) / run_length);
    // A thread past the part's end repeats its last run.
    const Expr skipped = code_.let(min(run_, runs_ - 1) * run_length);
    first_ = code_.let(begin + as_index(skipped));
    present_ = code_.let(in_part - skipped);
    sit_at(min(column, given(grid_call.count) - grid_.vector));
    load_ahead();
    run_ops();
  }

 private:
  [[nodiscard]] int lanes_of(int /*item*/) const override { return grid_.vector; }
  void if_present(int item, const Statements::Body& body) override {
    item == 0 ? body() : code_.when(item < present_, body);
  }
  Expr distance(size_t operand, int item, int lane) override {
    const Expr aside = GridCode::term(operand, 0, Halide::Int(64)) * lane;
    if (item != origin) return aside + along_reduced_axes(operand, first_ + item);
    return operand < code_.kernel().inputs.size()
               ? aside
               : aside + as_index(part_) * given(grid_call.part_stride);
  }
  Expr stores(int item, int /*lane*/) override {
    return item == origin ? exists_ && run_ == 0 : exists_;
  }
  [[nodiscard]] bool is_shared_by_items(size_t operand) const override {
    return layout_.access[operand].across == Across::Repeats && layout_.rank == 1;
  }

  Lanes reduce(const RegionOp& op) override {
    Sums sums(code_, in_sequence_or_pairwise(op, grid_.unroll));
    std::vector<Halide::Type> types;
    for (const Vectors& lane : sums.get())
      std::ranges::copy(types_of(lane), std::back_inserter(types));
    const GridCode::Arrays arrays = code_.share(types, code_.most_threads());
    const auto sums_of = [&](const Expr& run) {
      const Vectors all =
          code_.load_shared(arrays, GridCode::thread() + (run - run_) * given(grid_call.across));
      Lanes lanes(grid_.vector);
      for (size_t i = 0; i < all.size(); ++i) lanes[i / op.body.outputs.size()].push_back(all[i]);
      return lanes;
    };
    code_.loop(word_of(32) - count_leading_zeros(runs_ - 1), [&](const Expr& level) {
      auto array = arrays.begin();
      for (const Vectors& lane : sums.get())
        for (const Expr& value : lane) code_.store_shared(*array++, GridCode::thread(), value);
      code_.barrier();
      const Expr half = code_.let(word_of(1) << as_word(level));
      const Expr left = code_.let(run_ & (word_of(0) - half * 2));
      code_.when(left + half < runs_,
                 [&] { sums.set(combine(op, sums_of(left), sums_of(left + half))); });
      code_.barrier();
    });
    return sums.get();
  }

  Expr run_;   // among those of the block
  Expr runs_;  // those that hold an element
  Expr part_;
  Expr first_;    // the position of its first item
  Expr present_;  // items, or more
  Expr exists_;   // past the last columns, a team takes those again
};

}  // namespace

void write_column_teams(GridCode& code, const Layout& layout) { Columns(code, layout).write(); }

}  // namespace stride0
