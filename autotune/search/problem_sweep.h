// Tunes one problem: the search, then the finals, and the records of both.
#pragma once

#include "autotune/report/progress.h"

namespace stride0 {

struct Turn {
  const SweepOptions& options;
  Progress& progress;
  // In the progress's seconds.
  double deadline;
  double cut_off;
  bool must_finish;  // being cut off before the first measurement is then a failure
};

/// The outcome's key must be set.
void sweep_problem(const TuningProblem& problem, CandidateSource& source, const Database& database,
                   const Turn& turn, ProblemOutcome& outcome);

}  // namespace stride0
