// Decides which of a problem's candidates to measure next.
#pragma once

#include "autotune/problems/problem.h"

namespace stride0 {

/// It believes the cost model at first. Each measurement then corrects the effects of the
/// candidate's *terms*, such as its family and the value of each knob, and narrows their
/// uncertainty, as a Kalman filter does.
class Search {
 public:
  Search(const TuningProblem& problem, const CostModel& model);

  struct Proposal {
    int candidate;
    double hope;  // the expected gain over the best so far, as a part of the time
    bool needs_code;
  };
  /// The most promising first. Each allows for what those before it will show.
  [[nodiscard]] std::vector<Proposal> proposals(size_t count) const;
  /// `ratio` is the candidate's time over the untuned choice's; infinite if it failed.
  void report(int candidate, double ratio);
  /// Best first.
  [[nodiscard]] std::vector<int> ranking() const;
  [[nodiscard]] size_t measured() const { return ratios_.size(); }

 private:
  /// How a candidate differs from the untuned choice.
  struct Changes {
    double predicted;                              // by the cost model
    std::vector<std::pair<size_t, double>> terms;  // each with a sign
  };
  /// About what the cost model misses.
  struct Belief {
    std::vector<double> effects;
    std::vector<std::vector<double>> covariances;

    [[nodiscard]] double mean(const Changes& changes) const;
    [[nodiscard]] double variance(const Changes& changes) const;
    void observe(const Changes& changes, double effect);
  };

  std::vector<Changes> changes_;
  std::vector<size_t> codes_;  // candidates with the same one differ only in how they are run
  std::vector<bool> is_open_;
  std::vector<bool> is_compiled_;  // by code
  Belief belief_;
  std::map<int, double> ratios_;
};

}  // namespace stride0
