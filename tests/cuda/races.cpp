#include "tests/cuda/races.h"

#include <algorithm>

#include "tests/cuda/failure.h"
#include "tests/cuda/program.h"

namespace stride0::stand_in {

bool RaceFinder::precedes(Touches::Touch touch, uint16_t thread) const {
  if (touch.time < block_start_) return touch.time == 0;
  const uint32_t warp = thread / warp_size;
  return touch.time < barrier_ || (touch.first == thread && touch.last == thread) ||
         (touch.first / warp_size == warp && touch.last / warp_size == warp &&
          touch.time < warp_barriers_[warp]);
}

void RaceFinder::read(uint16_t thread, std::span<Touches> bytes) const {
  for (auto& [write, read] : bytes) {
    require(precedes(write, thread), LaunchFailed,
            "a race: reading what another thread wrote, with no barrier between");
    if (precedes(read, thread)) {
      read = {now_, thread, thread};
    } else if (read.time >= block_start_) {
      read = {now_, std::min(read.first, thread), std::max(read.last, thread)};
    }
  }
}

void RaceFinder::write(uint16_t thread, std::span<Touches> bytes, bool may_overwrite) const {
  for (auto& [write, read] : bytes) {
    require(precedes(read, thread), LaunchFailed,
            "a race: writing what another thread read, with no barrier between");
    require(may_overwrite || precedes(write, thread), LaunchFailed,
            "a race: two threads write different values to shared memory");
    write = {now_, thread, thread};
  }
}

}  // namespace stride0::stand_in
