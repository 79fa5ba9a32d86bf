// Decides who has won, from the finalists' times on a problem's calls.
#pragma once

#include "autotune/problems/problem.h"

namespace stride0 {

/// Of a candidate's time over the untuned choice's.
struct Comparison {
  double ratio = 1;
  double noise = 0;

  /// From times that were taken in turns.
  static Comparison of(const std::vector<double>& times, const std::vector<double>& yardstick);
  /// For one thread against several. Virtual cores may share a real one for minutes, and then one
  /// thread wins by a little; at other times it loses by half.
  [[nodiscard]] Comparison without_threads() const;
  /// By more than the noise.
  [[nodiscard]] bool beats(const Comparison& other) const;
  [[nodiscard]] bool wins() const { return beats({}); }
  /// Noise excuses less here, since a loss matters more than a missed gain.
  [[nodiscard]] bool loses() const;
  /// It does not lose, but is too noisy to rule that out.
  [[nodiscard]] bool may_hide_a_loss() const;
};

struct Finalist {
  int candidate;
  std::vector<std::optional<Comparison>> by_call;  // none where it was not timed

  [[nodiscard]] bool has_lost() const;
};

/// A part of the size class with a winner of its own.
struct Niche {
  size_t finalist;
  ByteRange bytes;
  size_t call;  // one that lies in it
};

struct Verdict {
  size_t finalist = 0;  // for the whole class
  std::vector<Niche> niches;

  [[nodiscard]] size_t finalist_for(const TrialCall& call) const;
};

/// The first finalist is the untuned choice. One takes the class from the incumbent only if it is
/// faster on the user's calls, and loses at no call. Otherwise it gets the sizes where it wins.
Verdict decide(const TuningProblem& problem, const std::vector<Finalist>& finalists,
               size_t incumbent);

}  // namespace stride0
