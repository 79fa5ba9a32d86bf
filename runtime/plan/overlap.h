// What a plan leaves out: the addresses of a call's tensors, and how they overlap.
#pragma once

#include "runtime/plan/plan.h"

namespace stride0::runtime {

/// Each array has an entry for each tensor.
struct Whereabouts {
  char** addresses;  // of the first element; null if the call does not touch the tensor
  int* order;        // a permutation, kept between calls because it rarely changes
  Placement* placements;
};

/// Checks the addresses and records them. If a result overlaps an argument, also fills in the
/// placements, and points the request at them: it then needs a plan of its own.
Status locate_tensors(Request& request, const Plan& plan, const Whereabouts& whereabouts);

}  // namespace stride0::runtime
