// Builds, checks and times candidates in a worker process.
#pragma once

#include <chrono>

#include "autotune/measure/bench.h"
#include "autotune/measure/worker.h"

namespace stride0 {

/// One of a problem's calls. Other problems may have it too.
struct CallOf {
  int problem;
  int call;
};

class Trials {
 public:
  Trials(std::span<const TuningProblem> problems, CandidateSource& source, double seconds_for_each);

  /// Whatever runs then has the outcome "late".
  void cut_off_in(double seconds);
  /// A new process sees what has been added to the problems. Its memory also lies elsewhere.
  void restart() { worker_.stop(); }

  struct Result : Timings {
    std::string outcome;  // as in Record
    std::string detail;
    bool was_busy = false;  // the machine

    [[nodiscard]] bool is_ok() const { return outcome == "ok"; }
  };
  // As those of Bench.
  Result race(CallOf call, const std::vector<Contender>& contenders, int rounds);
  Result compare(CallOf call, const std::vector<Choice>& choices, int rounds);

  struct Limit {
    double ns = 0;
    double bytes = 0;
  };
  Limit limit(CallOf call);

 private:
  using Clock = std::chrono::steady_clock;
  static Result result_of(const Worker::Reply& reply);
  Worker::Reply ask(std::string_view job, CallOf call, const std::vector<Contender>& contenders,
                    int rounds);
  std::string answer(const std::string& request);
  Bench& bench_for(const TrialCall& call);
  bool is_busy(const TrialCall& call, bool looks_again);

  std::span<const TuningProblem> problems_;
  CandidateSource& source_;
  double seconds_;
  Clock::time_point cut_off_ = Clock::time_point::max();
  // These exist only in the worker.
  std::map<std::pair<int, CallShapes>, std::unique_ptr<Bench>> benches_;
  Clock::time_point last_look_;
  bool is_busy_ = false;
  Worker worker_;
};

}  // namespace stride0
