// One loop nest of a routine, for the threads of a block.
#pragma once

#include "schedules/families/gpu/routine/memories.h"

namespace stride0 {

void write_block_nest(GridCode& code, BlockMemories& memories, const BlockPlan& plan,
                      const Routine::Nest& nest);

}  // namespace stride0
