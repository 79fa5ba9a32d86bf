// Searches a group's problems side by side, and records each measurement.
#pragma once

#include "autotune/search/session.h"

namespace stride0 {

/// What the search has found for a problem.
struct Entrants {
  int problem;
  std::vector<double> untuned_ns;  // of its regions, for each of the user's calls
  std::vector<int> hopefuls;
  std::set<int> failed;
};

/// Profiles the calls, and spends the time where most is to be gained. It leaves enough for the
/// finals. Gives the problems that take enough time to matter, or none if the profile fails.
std::vector<Entrants> search_jointly(Session& session, const CostModel& model, bool must_finish);

}  // namespace stride0
