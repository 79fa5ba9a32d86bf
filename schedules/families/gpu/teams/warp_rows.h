// A segment of a row, with a warp for each run of its 32 lanes. A warp holds its 512 elements as
// they lie in memory, `vector` side by side in a thread. Where the order of a reduction shows, it
// first deals them to their lanes through shared memory.
#pragma once

#include "schedules/families/gpu/teams/team.h"

namespace stride0 {

/// The shared memory that such a kernel needs.
int shared_bytes_of_warp_rows(const Kernel& kernel, const Layout& layout, int threads);

class WarpRows : public Team {
 public:
  WarpRows(GridCode& code, const Layout& layout);
  void write();

 protected:
  /// How the fixed order deals so many elements to lanes.
  struct Deal {
    Expr lanes;
    Expr whole;  // the elements in whole rounds
    Expr left_over;
  };
  Deal deal(const Expr& length, bool may_be_short);
  /// So many positions from `first` on, of the row at which the team sits.
  void take_segment(const Expr& first, const Expr& length, const Expr& exists);

  /// What the thread's items give, without those that are left over if the order shows.
  Vectors own_share(const RegionOp& op);
  /// Gives `finish` the result of `warps` neighbouring warps, in the first of them.
  void combine_warps(const RegionOp& op, const Vectors& own, const Expr& warp, const Expr& warps,
                     const std::function<void(const Vectors&)>& finish);
  /// The last steps of the fixed order, for a warp that holds the sum of each lane.
  Vectors finish_lanes(const RegionOp& op, const Vectors& sums, const Deal& deal,
                       const std::function<Vectors()>& left_over);
  [[nodiscard]] Expr left_over_position(const Deal& deal) const;
  /// Has room for a result of each team or segment.
  GridCode::Arrays results_of(const RegionOp& op);

  Expr stores(int item, int lane) override;

  Expr lane_;
  Expr team_;
  Expr run_;

 private:
  [[nodiscard]] bool is_left_over(int item) const { return item == grid_.unroll; }
  [[nodiscard]] Expr takes_left_over(const Deal& deal) const;
  Lanes rounds_of(const RegionOp& op, int item);

  [[nodiscard]] int lanes_of(int item) const override;
  void if_present(int item, const Statements::Body& body) override;
  Expr distance(size_t operand, int item, int lane) override;
  Lanes reduce(const RegionOp& op) override;

  int dealing_place_;
  int results_place_;
  Deal deal_;
  Expr first_;  // of the segment
  Expr own_;    // the position of the thread's first item
  Expr ahead_;  // how far the whole rounds go past that
  Expr exists_;
};

}  // namespace stride0
