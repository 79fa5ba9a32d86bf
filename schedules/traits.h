// Describes a kernel and its call to the cost model.
#pragma once

#include "runtime/plan/plan.h"
#include "schedules/cost_model.h"
#include "schedules/family.h"

namespace stride0 {

Traits traits_of(const Problem& problem);
Traits traits_of(const Problem& problem, const runtime::Step& step);

/// It has no opinion on a GPU.
const CostModel& shipped_cost_model(const Target& target);

}  // namespace stride0
