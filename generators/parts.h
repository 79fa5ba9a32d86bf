// A function in parts, as Python loads it: its tables, and an image of each variant's code. So a
// variant is compiled only once a call needs it, and only once for all functions.
#pragma once

#include <set>

#include "generators/build.h"
#include "support/system.h"

namespace stride0 {

/// Writes `tables`, and `description`, which has the symbol of each kernel's variants.
void write_tables(const std::string& name, const Build& build, const Path& folder);

std::set<std::string> all_code_of(const Build& build);
/// For row-major arguments and results. Empty if the function refuses the call.
std::set<std::string> code_for_call(const Build& build, const CallShapes& shapes, int threads);

/// Each in a file of its name.
void write_code(const Build& build, const std::set<std::string>& names, const Path& folder);

}  // namespace stride0
