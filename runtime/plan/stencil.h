// Finds the steps that can share a sweep (sweep.h), and the inner values that then need only a
// window of rows. It goes by addresses alone, so any slice, pad, stride or layout may take part.
#pragma once

#include <optional>

#include "runtime/plan/footprint.h"
#include "runtime/plan/planner.h"
#include "runtime/plan/sweep.h"

namespace stride0::runtime {

/// A swept region while it is being formed.
class Stencil {
 public:
  /// How a step takes part. Its rows lie along the inner part of one axis.
  struct Course {
    bool is_member;
    int axis;
    Pace pace;
  };
  /// How an inner value lies along the sweep.
  struct Inner {
    Memory* memory;
    int64_t period;  // of its planes
    // At time t the sweep has come to address rate * t + lead of each plane.
    double rate;
    double lead;

    /// A distance in the whole value, as one where each plane takes so many bytes.
    [[nodiscard]] int64_t narrowed(int64_t bytes, int64_t plane_bytes) const {
      return bytes / period * plane_bytes + bytes % period;
    }
  };

  /// Whether the step takes only some rows of a value that is worth a window.
  static bool can_slide(const Step& step);
  /// The same, or it reads one memory at several shifts.
  static bool can_start_from(const Step& step);
  static int64_t usual_block_bytes();

  /// It takes its members from `steps`, which are consecutive.
  Stencil(Planner& planner, std::span<Step* const> steps);

  /// Takes in as much around that step as fits the cache. False if it stays alone.
  bool grow_from(size_t seed);

  /// Makes `part` the first rows of a member.
  void take_rows(size_t step, int64_t rows, Step& part) const;

  [[nodiscard]] std::span<Step* const> steps() const { return steps_; }
  [[nodiscard]] const Course& course(size_t step) const { return courses_[step]; }
  [[nodiscard]] std::span<const Inner> inners() const { return {inners_, inner_count_}; }
  /// Whether a step that is no member must follow the members.
  [[nodiscard]] bool follows(size_t step) const { return follows_[step]; }
  /// Its lists last until the next change.
  [[nodiscard]] const SweepPlan& plan() const { return plan_; }
  [[nodiscard]] int64_t tasks() const { return tasks_; }
  [[nodiscard]] double ns() const { return ns_; }

  /// Whether so many sweeps can run side by side, when each has whole blocks of `tile`.
  [[nodiscard]] bool keeps_apart(int64_t sweeps, int64_t tile) const;
  /// The times of a block.
  [[nodiscard]] int64_t tile() const;

 private:
  template <typename Change>
  bool attempt(Change change);
  bool start_from(size_t seed);
  void open_all();
  bool open(const Inner& inner);
  bool open_outputs(size_t step);
  bool open_through(const Operand& operand);
  bool admit_neighbour(size_t step);
  bool lengthens_a_chain(size_t step);
  bool admit(size_t step, const Operand& operand, const Inner& inner);
  [[nodiscard]] int inner_index(const Memory* memory) const;
  [[nodiscard]] Trail trail_of(size_t step, const Operand& operand, int64_t period) const;
  [[nodiscard]] Inner as_seen_by(size_t step, const Operand& operand, int64_t period) const;

  bool clashes(size_t earlier, size_t later);
  bool orders_the_others();
  bool describe();
  [[nodiscard]] int64_t window_bytes(int64_t tile) const;
  [[nodiscard]] bool pays() const;
  [[nodiscard]] bool has_whole_seams(int64_t sweeps, int64_t tile) const;

  Planner& planner_;
  std::span<Step* const> steps_;
  std::span<Course> courses_;
  std::span<Course> saved_courses_;
  std::span<bool> follows_;
  std::span<std::int8_t> clashes_;  // for each pair of steps: 0 until it is known
  Inner inners_[most_windows];
  size_t inner_count_ = 0;

  /// What some operands of one member touch.
  struct Touch {
    size_t step;
    int member;
    const void* space;
    int window;  // or -1
    bool writes;
    Trail trail;
  };
  static constexpr int most_touches = 768;
  static constexpr int most_dependences = 1536;
  std::span<Touch> touches_;
  SweepPlan room_;  // for the lists of the plan
  SweepPlan plan_{};
  int64_t seed_bytes_ = 0;  // of the value whose rows the time counts
  int64_t tasks_ = 1;
  double ns_ = 0;
};

/// The times of one among so many sweeps, each of whole blocks.
Range times_of(int64_t sweep, int64_t sweeps, int64_t tile, int64_t duration);

}  // namespace stride0::runtime
