// A stage as loop nests within a routine.
#pragma once

#include "program/fusion/drafts.h"
#include "program/shapes/affine_views.h"

namespace stride0 {

/// As Routine::Nest, in scalars of the shape program.
struct NestDraft {
  Kernel kernel;
  Registers extents;
  std::vector<AffineView> operands;  // without extents of their own
};

struct InlineStage {
  std::vector<NestDraft> nests;
  /// Whether the runtime does it better in a call, with its tuned variants and its threads.
  Register is_large;
};

/// None if a view is not affine, or the order of a reduction needs the runtime's plan.
std::optional<InlineStage> inline_stage(const Draft& draft, Assembler& code,
                                        Expressions& expressions);

}  // namespace stride0
