// Runs tiles of a map or a copy on the calling thread.
#pragma once

#include "runtime/kernel_call.h"
#include "runtime/pool.h"
#include "runtime/streamer.h"

namespace stride0::runtime {

/// What the steps of one task share. Its end completes their stores.
struct Traffic {
  Traffic() : streamer(errands.stores) {}
  Errands errands;
  Streamer streamer;
};

void run_map(const Step& step, const Addresses& addresses, Share tiles, Traffic& traffic);

}  // namespace stride0::runtime
