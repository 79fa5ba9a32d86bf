// Decides which candidate to measure next.
#pragma once

#include <map>

#include "autotune/problems/problem.h"

namespace stride0 {

/// After each family's own guess, it tries the neighbours of the best so far: those that differ in
/// the fewest knobs, and among them the one whose knobs have done best elsewhere.
class Search {
 public:
  Search(const std::vector<Candidate>& candidates, bool exhaustive);

  /// The most promising first. Empty when nothing promising is left.
  [[nodiscard]] std::vector<int> upcoming() const;
  /// `ratio` is the candidate's time over the untuned choice's; infinite if it failed.
  void report(int candidate, double ratio);
  /// Best first.
  [[nodiscard]] std::vector<int> ranking() const;
  [[nodiscard]] size_t measured() const { return ratios_.size(); }

 private:
  /// The family, and each knob that is not at its default.
  using Knobs = std::map<std::string, std::string>;
  [[nodiscard]] std::vector<std::string> changes(int from, int to) const;

  const std::vector<Candidate>& candidates_;
  bool exhaustive_;
  std::vector<Knobs> knobs_;
  std::map<int, double> ratios_;
};

}  // namespace stride0
