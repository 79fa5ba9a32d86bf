// A call's stages at a glance.
#pragma once

#include "generators/executable.h"

namespace stride0 {

/// Outermost first.
std::string extents_of(const runtime::Step& step);

/// What each does, over which extents and how many bytes, and its schedule. Only the largest of
/// many.
std::string stage_table(const Executable& executable, const CallShapes& shapes);

}  // namespace stride0
