// The stage of a kernel with several ops (program/fusion/row_regions.h).
#pragma once

#include "runtime/shapes/views.h"

namespace stride0::runtime {

/// Gives each view the domain's shape, and plans the stage. False if strides cannot say that.
bool add_row_region(Planner& planner, const Stage& stage, List domain, std::span<View> views);

}  // namespace stride0::runtime
