// Builds, checks and times one problem's candidates in a worker process.
#pragma once

#include <chrono>
#include <map>

#include "autotune/measure/harness.h"
#include "autotune/measure/worker.h"

namespace stride0 {

/// Where candidates' code comes from: the compiler, or a bundle.
class CandidateSource {
 public:
  /// A variant that is about to run: a candidate, or one of a function's usual ones.
  struct Need {
    stride0_variant* variant;
    std::optional<int> candidate;
    int function;
    int kernel;
    int index;
  };

  virtual ~CandidateSource() = default;
  /// With its validation shapes and samples. It is asked for before the problem's worker starts.
  virtual TuningProblem completed(const TuningProblem& problem) = 0;
  /// With its usual variants, the general one last.
  virtual const stride0_function& function(int index) = 0;
  virtual stride0_variant candidate(const TuningProblem& problem, int index) = 0;
  /// Gives code to those that have none. Idle cores may build the `upcoming` candidates meanwhile.
  virtual void load(const TuningProblem& problem, const std::vector<Need>& needs,
                    const std::vector<int>& upcoming) = 0;
};

class Trials {
 public:
  Trials(const TuningProblem& problem, CandidateSource& source, double seconds_for_each);
  ~Trials();
  Trials(const Trials&) = delete;
  Trials& operator=(const Trials&) = delete;

  [[nodiscard]] const TuningProblem& problem() const { return problem_; }
  /// Whatever runs then has the outcome "late".
  void cut_off_in(double seconds);

  struct Result {
    std::string outcome;  // as in Record
    std::string detail;
    /// By candidate and then by round, in nanoseconds. A candidate that does not suit the call has
    /// none, and nor has one that is left alone by that.
    std::vector<std::vector<double>> times;
  };
  /// Checks each of the candidates on one of the problem's calls, then times them in alternation.
  Result run(const std::vector<int>& candidates, int rounds, size_t call = 0,
             const std::vector<int>& upcoming = {});

  struct Limit {
    double ns = 0;
    double bytes = 0;
  };
  /// Of the first call.
  Limit limit();

 private:
  class Bench;
  Worker::Reply ask(const std::string& request, double seconds);
  Bench& bench_for(size_t call);
  std::string answer(const std::string& request);

  TuningProblem problem_;
  CandidateSource& source_;
  double seconds_;
  std::chrono::steady_clock::time_point cut_off_ = std::chrono::steady_clock::time_point::max();
  std::map<size_t, std::unique_ptr<Bench>> benches_;  // exist only in the worker
  Worker worker_;
};

}  // namespace stride0
