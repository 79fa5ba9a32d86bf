// Forms the regions that a GPU runs as one kernel: reductions over the same axes of one domain, and
// the maps between them. A softmax is one. The threads of a row keep it in their registers.
//
// Which values line up follows from the views' symbolic extents. What only a call can tell becomes
// the region's condition, and where that fails, its stages run one by one.
#pragma once

#include "program/fusion/drafts.h"

namespace stride0 {

struct RowRegion {
  size_t first;  // of its drafts, which are consecutive
  size_t count;
  Register condition;
  Register domain;
  std::uint64_t reduced;
  Kernel kernel;
  // Each has as many elements as the domain, or as a reduction's result.
  Registers reads;
  Registers writes;
};

/// Other drafts move out of their way.
std::vector<RowRegion> form_row_regions(std::vector<Draft>& drafts, Assembler& code,
                                        const Expressions& expressions);

}  // namespace stride0
