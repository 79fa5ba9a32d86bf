// The choice of schedules without tuning.
#pragma once

#include "schedules/cost_model.h"
#include "schedules/family.h"

namespace stride0 {

/// What suits a pattern's kind on any processor, best first: a later one takes the calls that an
/// earlier one must leave, such as unaligned ones. With `static_inner`, the inner extent never
/// changes.
std::vector<Schedule> usual_schedules(const Problem& problem, bool static_inner);

/// The same, but with the one in front that the model expects to be fastest, of all that take the
/// same calls. A model that knows no such processor changes nothing.
std::vector<Schedule> untuned_schedules(const Problem& problem, bool static_inner,
                                        const CostModel& model);

}  // namespace stride0
