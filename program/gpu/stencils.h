// Forms the regions of a GPU whose maps each have a box of positions of their own.
#pragma once

#include "program/gpu/region.h"

namespace stride0 {

/// Some drafts in which no region has formed yet.
struct Stretch {
  std::span<Draft> drafts;
  const Readers& readers;
  const std::map<Register, int>& writers;  // of each memory, in the whole program
  Assembler& code;
  const Expressions& expressions;
};

/// A map, with those whose values only it needs, and reads at constant shifts and steps.
std::vector<GpuRegion> form_stencils(const Stretch& stretch);
/// The maps that each write a part of one value, as for a pad or a concatenation.
std::vector<GpuRegion> join_pieces(const Stretch& stretch);

}  // namespace stride0
