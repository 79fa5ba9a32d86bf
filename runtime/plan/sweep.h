// A sweep runs the members of a region down one axis, where a block needs rows of the blocks beside
// it, as a stencil's does. Time counts the rows of one value. The members that write outside the
// region keep pace with it, and the others compute just the rows that those need next. Each thread
// has a sweep of its own. Where two meet, both compute the inner rows that they need; or, without
// inner values, both leave out a *seam* of rows that need the other's, to be run after them.
#pragma once

#include <cstdint>
#include <span>

namespace stride0::runtime {

using std::int64_t;

constexpr int most_swept_members = 96;
constexpr int most_windows = 64;

/// From `first` up to `end`.
struct Range {
  int64_t first;
  int64_t end;

  [[nodiscard]] int64_t size() const { return end - first; }
  [[nodiscard]] bool meets(Range other) const { return first < other.end && other.first < end; }
};

/// The bytes that a member's rows touch in one memory.
struct Trail {
  Range of_first_row;
  int64_t stride;  // never negative

  /// Of rows that exist.
  [[nodiscard]] Range bytes_of(Range rows) const {
    return {of_first_row.first + stride * rows.first, of_first_row.end + stride * (rows.end - 1)};
  }
  /// Those among the first `count` that touch any of the bytes.
  [[nodiscard]] Range rows_touching(Range bytes, int64_t count) const;
};

struct Pace {
  int64_t rows;
  // At time t it has come to row rate * t + lead.
  double rate;
  int64_t lead;
  bool is_sink;  // it writes outside the region, so each of its rows belongs to one sweep
};

/// Two members whose order matters wherever their trails meet.
struct Dependence {
  int earlier;
  int later;
  Trail of_earlier;
  Trail of_later;
  enum Kind : std::uint8_t {
    Flow,     // the later one reads an inner value that the earlier one writes
    Reuse,    // it overwrites one
    Outside,  // they meet in memory that all sweeps share
  } kind;
};

/// The rows of an inner value that are still needed. They slide to the front of its memory.
struct Window {
  struct Memory* memory;
  int64_t planes;       // it has a part for each position of the axes outside the swept one
  int64_t plane_bytes;  // of such a part
  bool carries;         // rows stay from one block to the next
};

struct WindowUse {
  int member;
  int window;
  Trail trail;  // within a plane
};

struct SweepPlan {
  int64_t duration;
  std::span<Pace> paces;
  std::span<Dependence> dependences;  // by their later member, from the last
  std::span<Window> windows;
  std::span<WindowUse> uses;
};

class Sweep {
 public:
  /// It computes anew the inner rows that earlier times have computed too.
  Sweep(const SweepPlan& plan, Range times);

  /// Goes on to the block that ends at `time`.
  void advance(int64_t time);

  [[nodiscard]] Range all_rows(int member) const { return all_[member]; }
  /// Those that a sink keeps pace with. It must not need others.
  [[nodiscard]] Range own_rows(int member) const;

  // Of the block.
  [[nodiscard]] Range rows(int member) const { return block_[member]; }
  /// Addresses are those within a plane of the whole value.
  struct Span {
    int64_t origin;  // lies at the front of the memory
    int64_t end;
    int64_t moved_by;  // towards the front, since the last block
    int64_t kept;      // the bytes from the origin on that earlier blocks wrote
  };
  [[nodiscard]] const Span& span(int window) const { return spans_[window]; }

 private:
  void add_halos();
  void leave_seams();
  [[nodiscard]] int64_t row_at(const Pace& pace, int64_t time) const;
  void move_windows();

  const SweepPlan& plan_;
  Range times_;
  Range all_[most_swept_members];
  Range block_[most_swept_members];
  Span spans_[most_windows];
};

}  // namespace stride0::runtime
