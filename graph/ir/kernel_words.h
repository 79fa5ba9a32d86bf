// What a kernel does, for a reader.
#pragma once

#include "graph/ir/kernel.h"

namespace stride0 {

/// "multiply; reduce by add", "tanh and 9 ops".
std::string work_in_words(const Kernel& kernel);

/// Its arithmetic as formulas, a line for each.
std::vector<std::string> listing_of(const Kernel& kernel);

}  // namespace stride0
