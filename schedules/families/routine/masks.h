// A loop over a triangle is written as `where(arange(n) < i, row, 0)`, since its shapes may not
// change. Whole vectors of such a row are then not needed, and are not loaded.
#pragma once

#include "graph/ir/routine.h"

namespace stride0 {

/// An input is needed only where a scalar of the map has this value.
struct Mask {
  int scalar;
  bool value;

  friend bool operator==(const Mask&, const Mask&) = default;
};

/// For each input. Only a comparison of an integer tensor that the routine never changes counts,
/// since a branch on any other could not be foreseen.
std::vector<std::optional<Mask>> masks_of(const Routine& routine, const Routine::Nest& nest);

}  // namespace stride0
