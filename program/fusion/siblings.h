// Merges *siblings*: stages over one domain that read the same memory. Maps then share their loads
// and their work, and reductions of the same rows take one pass.
#pragma once

#include "program/fusion/drafts.h"

namespace stride0 {

/// Other stages move out of their way. Maps that cost over `most_cost` together stay apart.
void merge_siblings(std::vector<Draft>& drafts, int most_cost, Assembler& code,
                    Expressions& expressions);

}  // namespace stride0
