// Shares a budget among groups of problems. Every measurement is stored as it is made.
#pragma once

#include "autotune/report/progress.h"

namespace stride0 {

class Sweep {
 public:
  /// The budget counts from here.
  explicit Sweep(SweepOptions options) : options_(std::move(options)), progress_(options_) {}

  /// Uses at most that part of the budget that is left, but always starts on one group.
  void run(const std::vector<TuningProblem>& problems, CandidateSource& source, double part = 1);
  /// Known once it has run a problem.
  [[nodiscard]] const std::string& processor() const { return processor_; }
  /// Prints the summary.
  const Outcomes& finish();

 private:
  using Group = std::vector<TuningProblem>;
  void open_database(const std::vector<TuningProblem>& problems, CandidateSource& source);
  void tune(Group group, CandidateSource& source, double seconds,
            std::span<ProblemOutcome> outcomes);

  SweepOptions options_;
  Progress progress_;
  std::string processor_;
  std::vector<Record> records_;
  Outcomes outcomes_;
  std::map<int, std::string> endless_;  // by function; each of its groups would wait as long
};

}  // namespace stride0
