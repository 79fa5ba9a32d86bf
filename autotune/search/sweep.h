// Shares a budget among problems. Every measurement is stored as it is made.
#pragma once

#include <map>

#include "autotune/report/progress.h"

namespace stride0 {

class Sweep {
 public:
  /// The budget counts from here.
  explicit Sweep(SweepOptions options) : options_(std::move(options)), progress_(options_) {}

  /// Uses at most that part of the budget that is left, but always starts on one problem.
  void run(const std::vector<TuningProblem>& problems, CandidateSource& source, double part = 1);
  /// Known once it has run a problem.
  [[nodiscard]] const std::string& processor() const { return processor_; }
  /// Prints the summary.
  const std::vector<ProblemOutcome>& finish();

 private:
  Database open_database(const std::vector<TuningProblem>& problems, CandidateSource& source);

  SweepOptions options_;
  Progress progress_;
  std::string processor_;
  std::vector<ProblemOutcome> outcomes_;
  std::map<std::string, std::string> endless_;  // by label; each of its problems would wait as long
};

}  // namespace stride0
