// A stage before it has a kernel: one op of a region, as expressions over views. Drafts can still
// be merged and moved.
#pragma once

#include <set>

#include "program/fusion/expressions.h"
#include "program/shapes/assembler.h"

namespace stride0 {

/// A kernel may cost this much; beyond it Halide's compile time outgrows what fusion saves.
constexpr int most_kernel_cost = 400;

struct Draft {
  runtime::StageKind kind;
  Register domain;
  RegionOp op;  // without its map, unless that does not follow from its roots
  // All are real, and cover the domain.
  std::vector<Expression> roots;
  std::vector<Expression> starts;  // of a reduction
  Registers targets;

  std::uint64_t reduced = 0;        // a bit for each axis
  std::optional<Register> counter;  // the view that gives a reduction its position
  bool alone = false;               // it shares no kernel
  std::string message;              // of a Verify
  int number = 0;                   // of a Bind or a Segment
  std::shared_ptr<const Routine> routine;
  Registers parameters;  // of a routine
  /// If only a routine can run it as it is: the drafts that the runtime takes in its place.
  std::vector<Draft> parts;

  int location = 0;  // of the node for which it was added
  Register guard = always;
  Register written_at = 0;  // the registers before this one were defined by then
  // Memories, by their first views.
  std::set<Register> reads;
  std::set<Register> writes;

  /// The outputs of its map.
  [[nodiscard]] std::vector<Expression> all_roots() const;
  void find_memories(const Assembler& code, const Expressions& expressions);
  /// Whether their order matters.
  [[nodiscard]] bool clashes_with(const Draft& other) const;
  /// The op, and the view of each of its inputs.
  [[nodiscard]] std::pair<RegionOp, Registers> extract(const Expressions& expressions) const;
};

bool meet(const std::set<Register>& a, const std::set<Register>& b);

/// Sorts the drafts around some that are to run together, as they come in their order.
class Gathering {
 public:
  enum Place : std::uint8_t { Before, Inside, After };

  /// The first is inside.
  explicit Gathering(std::span<Draft> drafts) : drafts_(drafts), places_{Inside} {}

  [[nodiscard]] bool is_done() const { return places_.size() == drafts_.size(); }
  [[nodiscard]] const Draft& next() const { return drafts_[places_.size()]; }
  [[nodiscard]] bool next_may_join() const { return !next_clashes_with(After); }
  void join() { places_.push_back(Inside); }
  void pass() {
    places_.push_back(next_clashes_with(After) || next_clashes_with(Inside) ? After : Before);
  }

  /// Moves those that have come, and gives the ones inside.
  std::span<Draft> settle();

 private:
  [[nodiscard]] bool next_clashes_with(Place place) const;

  std::span<Draft> drafts_;
  std::vector<Place> places_;
};

}  // namespace stride0
