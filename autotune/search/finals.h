// Times the search's best candidates again, at the validation shapes too. It stores the winners if
// they make the whole function faster in new processes.
#pragma once

#include "autotune/search/joint_search.h"

namespace stride0 {

/// Completes the session's outcomes.
std::vector<FunctionOutcome> hold_finals(Session& session, const std::vector<Entrants>& entrants);

}  // namespace stride0
