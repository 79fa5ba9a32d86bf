// Times the search's best candidates and the stored winners again, at the validation shapes too.
#pragma once

#include <set>

#include "autotune/measure/outcome.h"

namespace stride0 {

/// What the search hands over.
struct Entrants {
  std::vector<int> hopefuls;
  std::set<int> failed;
  std::vector<Record> stored;      // the winners of earlier sweeps
  std::vector<double> untuned_ns;  // for each call; 0 where it has not been timed
};

/// Roughly.
double seconds_for_finals(const TuningProblem& problem, const Entrants& entrants);

/// Sets the outcome's calls or its failure, unless it is cut off. Gives the records to store.
std::vector<Record> hold_finals(Trials& trials, Entrants entrants, ProblemOutcome& outcome);

}  // namespace stride0
