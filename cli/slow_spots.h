// What will keep a call from running at the memory's speed.
#pragma once

#include "generators/executable.h"

namespace stride0 {

/// A line for each cause, with the stages that it is in. Empty if there is none.
std::string slow_spots(const Executable& executable, const CallShapes& shapes);

}  // namespace stride0
