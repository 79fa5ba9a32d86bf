// The code of a reduction or a row region, for a team of threads to each row or column.
//
// A thread holds one run of the fixed order: up to 16 *items*, each of `vector` lanes of a row or
// of `vector` columns. It loads them first and keeps them in registers, so later ops read no
// memory again. The runs combine pairwise through shared memory, and a row's lanes by exchanges in
// a warp. After that, every thread of the team has the result.
#pragma once

#include "runtime/gpu/grid_call.h"
#include "schedules/family.h"

namespace stride0 {

void write_teams(GridCode& code, const Layout& layout);

/// Whether an input comes from memory rather than the cache, as far as its access tells.
inline bool is_streamed(Access access, runtime::GridForm form) {
  return access.across != Across::Repeats &&
         (form == runtime::GridForm::Columns || access.along != Along::Expands);
}

/// The registers that a thread may fill with its loads.
constexpr int most_held_words = 80;

}  // namespace stride0
