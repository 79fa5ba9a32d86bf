// Decides who has won, from the finalists' times on a problem's calls.
#pragma once

#include "autotune/measure/comparison.h"
#include "autotune/problems/problem.h"

namespace stride0 {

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
  friend bool operator==(const Niche&, const Niche&) = default;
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
