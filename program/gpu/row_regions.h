// Forms the regions that a GPU runs as one kernel: reductions over the same axes of one domain, and
// the maps between them. A softmax is one. The threads of a row keep it in their registers. A
// matrix product is one too, with the maps of its results.
//
// Which values line up follows from the views' symbolic extents. What only a call can tell becomes
// the region's condition, and where that fails, its stages run one by one.
#pragma once

#include "program/gpu/region.h"

namespace stride0 {

std::vector<GpuRegion> form_row_regions(std::vector<Draft>& drafts, const Readers& readers,
                                        Assembler& code, const Expressions& expressions);

}  // namespace stride0
