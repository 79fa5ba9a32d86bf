// Which of the calls in --calls belong to which function.
#pragma once

#include "cli/inputs.h"

namespace stride0 {

/// By their ids. If no id is known, the modules may have been edited, and names count instead.
/// Refuses files that have no call of any of the functions.
void hand_out_recorded_calls(const std::vector<std::string>& files,
                             std::vector<Imported>& functions);

}  // namespace stride0
