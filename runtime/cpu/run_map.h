// Runs tiles of a map or a copy on the calling thread.
#pragma once

#include "runtime/cpu/pool.h"
#include "runtime/cpu/streamer.h"
#include "runtime/cpu/tile_cursor.h"

namespace stride0::runtime {

/// What the steps of one task share. Its end completes their stores.
struct Traffic {
  Traffic() : streamer(transfers.stores) {}
  Transfers transfers;
  Streamer streamer;
};

void run_map(const Step& step, const Addresses& addresses, Share tiles, Traffic& traffic);

}  // namespace stride0::runtime
