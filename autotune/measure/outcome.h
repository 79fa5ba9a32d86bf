// What a sweep is told, and what it finds.
#pragma once

#include "autotune/measure/trials.h"

namespace stride0 {

struct SweepOptions {
  std::filesystem::path database;
  double budget_seconds = 60;
  double trial_seconds = 60;  // for building, checking and timing one candidate
  bool exhaustive = false;    // ignores the budget
  bool json = false;
  std::string next_command;  // that uses the winners
};

/// One of the user's calls. A difference within the noise counts as none.
struct CallOutcome {
  std::string shapes;
  std::string schedule;
  double untuned_ns = 0;
  double tuned_ns = 0;
  bool is_niche = false;  // the schedule is not for the whole size class

  [[nodiscard]] bool is_faster() const { return tuned_ns < untuned_ns; }
  [[nodiscard]] double gain() const { return is_faster() ? untuned_ns / tuned_ns : 1; }
};

struct ProblemOutcome {
  std::string label;
  RecordKey key;
  std::string work;
  std::string words;
  std::string shapes;
  /// Empty if the problem was not reached, or even its untuned choice failed.
  std::vector<CallOutcome> calls;
  Trials::Limit limit;  // of the first call
  size_t candidates = 0;
  size_t resumed = 0;
  std::vector<double> ratios;  // of each measured candidate to the untuned choice, in order
  std::string failure;
  bool never_returned = false;  // even its untuned choice, which is no fault if it has a loop
  bool was_tuned_before = false;

  [[nodiscard]] bool is_waiting() const {
    return calls.empty() && failure.empty() && !was_tuned_before;
  }
};

}  // namespace stride0
