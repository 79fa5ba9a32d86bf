// A view with one stride for each axis, worked out at compile time. The runtime would give the
// same, and plan no copy for it.
#pragma once

#include "program/shapes/assembler.h"

namespace stride0 {

/// In its own elements. Each number is a scalar of the shape program, and often a constant.
struct AffineView {
  Register memory;
  Register offset;
  Registers extents;
  Registers strides;
};

/// None where only a call can tell. An argument's strides are known only through a dense Plain.
std::optional<AffineView> affine_view(Assembler& code, Register view);

/// Whether one axis takes up where the next, an inner one, ends.
bool are_one_run(Assembler& code, Register outer_stride, Register stride, Register extent);

}  // namespace stride0
