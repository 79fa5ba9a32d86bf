// One call's tensors, on which candidates are checked and timed. It lives in a worker process.
#pragma once

#include "autotune/measure/harness.h"
#include "autotune/measure/rig.h"

namespace stride0 {

struct Timing {
  double untuned_ns = 0;  // of the first contender, or of the part that a candidate is for
  double own_ns = 0;      // of that, what is probably the part's own
  Comparison comparison;
  bool is_used = true;  // it suits the call
};

struct Timings {
  double call_ns = 0;
  std::vector<Timing> each;
};

/// A candidate's results differ from the untuned function's.
struct WrongResults : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Bench {
 public:
  /// If the call is the first of `sampled`, the untuned results are compared with its samples.
  Bench(std::span<const TuningProblem> problems, CandidateSource& source, const TrialCall& call,
        const TuningProblem* sampled);

  /// Whole calls, each against the first contender's.
  Timings race(const std::vector<Contender>& contenders, int rounds);
  /// Each against its untuned choice. Those for different regions are timed in one call.
  Timings compare(const std::vector<Choice>& choices, int rounds);

  [[nodiscard]] Harness& harness() { return harness_; }

 private:
  using Rigs = std::vector<std::unique_ptr<Rig>>;
  Rigs checked(const std::vector<Contender>& contenders);
  [[nodiscard]] std::string difference() const;
  [[nodiscard]] std::vector<Contender> packed(const std::vector<Choice>& choices) const;

  std::span<const TuningProblem> problems_;
  CandidateSource& source_;
  const TrialCall& call_;
  const TuningProblem* sampled_;
  Harness harness_;
  std::unique_ptr<Rig> untuned_;
  std::uint64_t digest_ = 0;
  std::set<Contender> right_;
};

}  // namespace stride0
