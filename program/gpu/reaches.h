// Where the positions of a view lie in its memory, as far as that is known at compile time.
#pragma once

#include "program/shapes/assembler.h"

namespace stride0 {

/// None unless the view has its memory's axes in their order, and its steps and shifts are
/// constants. What else a call must meet is added to the condition.
std::optional<RegionOp::Reach> reach_of(Assembler& code, Register view, Register& condition);

/// A view that is a box within a larger one.
struct Window {
  Register whole;
  Registers corner;
};
/// The view itself, at 0, if it is no such box.
Window window_of(Assembler& code, Register view, size_t rank);

}  // namespace stride0
