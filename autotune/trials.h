// Builds, checks and times one problem's candidates in a worker process.
#pragma once

#include "autotune/harness.h"
#include "autotune/worker.h"

namespace stride0 {

/// Where candidates' code comes from: the compiler, or a bundle. It is used only in workers.
class CandidateSource {
 public:
  virtual ~CandidateSource() = default;
  /// The problem's function with its usual variants, the general one last.
  virtual const stride0_function& function(const TuningProblem& problem) = 0;
  virtual stride0_variant candidate(const TuningProblem& problem, int index) = 0;
  /// Gives code to one of the usual variants, if it has none.
  virtual void load(const TuningProblem& problem, int kernel, int index,
                    stride0_variant& variant) = 0;
};

class Trials {
 public:
  Trials(const TuningProblem& problem, CandidateSource& source, double seconds_for_each);
  ~Trials();
  Trials(const Trials&) = delete;
  Trials& operator=(const Trials&) = delete;

  struct Result {
    std::string outcome;  // as in Record
    std::string detail;
    /// By candidate and then by round, in nanoseconds.
    std::vector<std::vector<double>> times;
  };
  /// Checks each of the candidates, then times them in alternation.
  Result run(const std::vector<int>& candidates, int rounds);

  struct Limit {
    double ns = 0;
    double bytes = 0;
  };
  Limit limit();

 private:
  class Bench;
  std::string answer(const std::string& request);

  const TuningProblem& problem_;
  CandidateSource& source_;
  double seconds_;
  std::unique_ptr<Bench> bench_;  // exists only in the worker
  Worker worker_;
};

}  // namespace stride0
