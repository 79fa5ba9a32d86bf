// Sizes the windows of a swept region, and plans the steps that run its blocks.
#pragma once

#include "runtime/plan/stencil.h"

namespace stride0::runtime {

/// Gives the members their region.
void make_swept_region(Planner& planner, const Stencil& stencil);

}  // namespace stride0::runtime
