// Some neighbouring drafts that a GPU runs as one kernel, where the call allows. Otherwise they run
// one by one.
#pragma once

#include "program/fusion/drafts.h"

namespace stride0 {

struct GpuRegion {
  size_t first;  // of its drafts
  size_t count;
  Register condition;
  Register domain;
  std::uint64_t reduced;
  Kernel kernel;
  // Of a row region, each has as many elements as the domain, or as a reduction's result.
  Registers reads;
  Registers writes;
  Registers boxes;  // of a stencil: each op's corner and shape
};

/// For each memory, the drafts that need it to be there.
using Readers = std::map<Register, int>;

/// In the order of their drafts. Other drafts move out of their way.
std::vector<GpuRegion> form_gpu_regions(std::vector<Draft>& drafts, Assembler& code,
                                        const Expressions& expressions);

}  // namespace stride0
