// Names the lines of the user's source that a kernel comes from.
#pragma once

#include <set>

#include "graph/ir/graph.h"

namespace stride0 {

/// "model.py:12-14,20 layers.py:7". It has only the first few of many.
std::string lines_in_words(const std::set<SourceLine>& lines);

}  // namespace stride0
