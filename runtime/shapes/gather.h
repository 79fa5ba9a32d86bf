// Gathers whose indices the shape program knows.
#pragma once

#include "runtime/shapes/progression.h"

namespace stride0::runtime {

struct Gather {
  List batch;                         // the shape of the starts
  List axes;                          // that a start has an index for
  List sizes;                         // of a slice
  std::span<const Integers> indices;  // as Opcode::Gather takes them
};

/// Evenly spaced starts only change the view. Others plan a copy of each slice.
View gather_view(Planner& planner, View view, const Gather& gather);

}  // namespace stride0::runtime
