// Gives each draft its kernel, with equal kernels shared, and writes it into the program.
#pragma once

#include "program/gpu/region.h"

namespace stride0 {

/// Leaves the shape program in the order in which it runs, without what nothing needs.
void write_stages(const std::vector<Draft>& drafts, const std::vector<GpuRegion>& regions,
                  const std::vector<Location>& locations, Program& program, Assembler& code,
                  Expressions& expressions);

}  // namespace stride0
