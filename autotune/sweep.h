// Tunes a list of problems within a budget, and stores every measurement as it is made.
#pragma once

#include "autotune/trials.h"

namespace stride0 {

struct SweepOptions {
  std::filesystem::path database;
  double budget_seconds = 60;
  double trial_seconds = 60;  // for building, checking and timing one candidate
  bool exhaustive = false;    // ignores the budget
  bool json = false;
};

struct ProblemOutcome {
  std::string label;
  RecordKey key;
  std::string shapes;
  std::string winner;  // empty if the problem was not reached, or even its untuned choice failed
  double untuned_ns = 0;
  double tuned_ns = 0;
  Trials::Limit limit;
  size_t candidates = 0;
  size_t resumed = 0;
  std::vector<double> ratios;  // of each measured candidate to the untuned choice, in order
  std::string failure;
  bool never_returned = false;  // even its untuned choice, which is no fault if it has a loop
};

std::vector<ProblemOutcome> sweep(const std::vector<TuningProblem>& problems,
                                  CandidateSource& source, const SweepOptions& options);

/// Which of the timed candidates wins. The first is the incumbent, and stays unless another beats
/// it by more than the noise in their ratio.
size_t choose_finalist(const std::vector<std::vector<double>>& times);

}  // namespace stride0
