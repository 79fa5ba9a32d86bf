// A chain is a few stages that a GPU runs as one kernel: reductions over the same axes of one
// domain, and the maps between them. A softmax is one. What passes between its links stays in
// registers.
//
// The planner finds chains in each call, and spells each as its *wiring*. The compiler has made a
// kernel for every wiring that its made-up calls showed; any other chain runs stage by stage. For
// each link in turn, a wiring holds
//   its kernel; 1 if it is a map over the results of the reductions, else 0;
//   for each input, the number of the chain's input, or ~n for the nth output of the links so far;
//   for each output, 1 if it is stored, else 0.
#pragma once

#include "runtime/shapes/views.h"

namespace stride0::runtime {

/// Holds the place of a stage among the steps, until `form_chains`.
void postpone_stage(Planner& planner, const Stage& stage, std::span<View> views);

/// Turns the postponed stages into steps, one for each chain.
void form_chains(Planner& planner);

}  // namespace stride0::runtime
