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
  bool has_finals = true;  // without them it only measures, and stores no winner
  CostModel model;
  std::string next_command;  // that uses the winners
};

/// A difference within the noise counts as none.
struct Change {
  double untuned_ns = 0;
  double tuned_ns = 0;

  [[nodiscard]] bool is_faster() const { return tuned_ns < untuned_ns; }
  [[nodiscard]] double gain() const { return is_faster() ? untuned_ns / tuned_ns : 1; }
};

/// One of the user's calls, whole, with all the winners that the database now has.
struct FunctionOutcome : Change {
  int function = 0;
  std::string label;
  std::string shapes;
  Trials::Limit limit;
  bool was_busy = false;  // so nothing could be confirmed
};

/// The time of a problem's regions in one of the user's calls.
struct CallOutcome : Change {
  std::string shapes;
  std::string schedule;
  bool is_niche = false;  // the schedule is not for the whole size class
};

struct ProblemOutcome {
  std::string label;
  RecordKey key;
  std::string lines;
  std::string work;
  std::string words;
  std::string shapes;
  double share = 0;  // of its first call's time
  /// Empty if the problem was not reached, takes too little time, or fails even untuned.
  std::vector<CallOutcome> calls;
  FunctionOutcome whole;  // its first call
  size_t candidates = 0;
  size_t resumed = 0;
  std::vector<double> ratios;  // of each measured candidate to the untuned choice, in order
  std::string failure;
  bool never_returned = false;  // even its untuned choice, which is no fault if it has a loop
  bool is_waiting = false;      // the budget did not reach it
};

struct Outcomes {
  std::vector<FunctionOutcome> functions;
  std::vector<ProblemOutcome> problems;
};

}  // namespace stride0
