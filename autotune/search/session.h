// What the phases share while they tune a *group*: the problems that have calls in common.
#pragma once

#include <cmath>

#include "autotune/report/progress.h"

namespace stride0 {

struct Session {
  const SweepOptions& options;
  Progress& progress;
  CandidateSource& source;
  std::vector<Record>& records;         // the database's, with those of this sweep
  std::vector<TuningProblem> problems;  // their keys have the processor
  std::span<ProblemOutcome> outcomes;
  double deadline;  // in the progress's seconds
  Trials trials{problems, source, options.trial_seconds};

  /// One of the user's calls.
  struct Call {
    CallOf place;
    double ns = 0;
    std::map<int, int> problems;  // with its place among the calls of each
  };
  std::vector<Call> calls;  // the heaviest first
  bool was_busy = false;    // when they were profiled

  [[nodiscard]] const TrialCall& at(CallOf place) const {
    return problems[place.problem].calls[place.call];
  }
  /// Adds it to a list, in which equal calls are one.
  void enter(CallOf place, std::vector<Call>& list) const {
    auto same = std::ranges::find_if(
        list, [&](const Call& own) { return at(own.place).is_the_same_as(at(place)); });
    if (same == list.end()) same = list.insert(same, {place});
    same->problems[place.problem] = place.call;
  }
  [[nodiscard]] double seconds_left() const {
    return options.exhaustive ? INFINITY : deadline - progress.elapsed();
  }
  /// For one contender's turn in a round.
  static double seconds_for_a_turn(double call_ns) {
    return std::max(call_ns * (call_ns < 5e6 ? 2e-9 : 1e-9), 1.4e-3);
  }
  /// Long calls are steadier, and get fewer.
  static int rounds_for(double call_ns, int least, int most) {
    return static_cast<int>(
        std::clamp<double>(most * 4e-3 / seconds_for_a_turn(call_ns), least, most));
  }
  void store(const std::vector<Record>& more) {
    if (!more.empty()) Database::append(options.database, more);
    records.insert(records.end(), more.begin(), more.end());
  }
};

}  // namespace stride0
