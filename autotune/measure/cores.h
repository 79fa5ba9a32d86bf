// Whether this process has the machine's cores to itself.
#pragma once

namespace stride0 {

/// The system may leave two threads on one core for seconds. Timings would then favour schedules
/// that lose on the whole machine. A while of work for all makes it spread them.
void spread_the_threads();

/// Whether something else takes a real part of the cores' time. It needs 12 to 36 ms.
bool is_machine_busy();

}  // namespace stride0
