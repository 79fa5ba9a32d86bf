#include "autotune/measure/limit.h"

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
#define STRIDE0_FOR_EACH_CPU [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define STRIDE0_FOR_EACH_CPU
#endif

#include "runtime/cpu/copy.h"
#include "runtime/cpu/pool.h"
#include "runtime/integers.h"
#include "runtime/machine.h"

namespace stride0 {
namespace {

using Line [[gnu::vector_size(64), gnu::may_alias]] = std::uint64_t;

/// Reads and writes lines in step with each other, as a kernel does.
STRIDE0_FOR_EACH_CPU void move_lines(const Line* source, int64_t reads, Line* target,
                                     int64_t writes, bool around_caches) {
  constexpr int group = 4;
  // Some processors write zeros at twice the speed, so the values must be like real ones.
  Line value = Line{} + 0x3F8012343F805678;
  int64_t credit = 0;
  for (int64_t written = 0; written < writes; written += group) {
    for (credit += reads; credit >= writes; credit -= writes, source += group)
      value += source[0] + source[1] + source[2] + source[3];
    for (int i = 0; i < group; ++i) {
      Line* const line = target + written + i;
#ifdef __x86_64__
      if (around_caches) {
        for (int part = 0; part < 4; ++part)
          _mm_stream_si128(reinterpret_cast<__m128i*>(line) + part,
                           _mm_set1_epi64x(static_cast<int64_t>(value[0])));
        continue;
      }
#endif
      *line = value;
    }
  }
  // Keeps every lane of every load alive.
  *target = value;
  if (around_caches) runtime::finish_streaming();
}

}  // namespace

StreamingLoop::StreamingLoop(int64_t read_bytes, int64_t written_bytes)
    : source_(Element::U8, {runtime::round_up(read_bytes, 256)}),
      target_(Element::U8,
              {runtime::round_up(written_bytes + 1, 256 * runtime::machine().threads)}) {
  std::ranges::fill(source_.bytes(), 1);
  std::ranges::fill(target_.bytes(), 1);
}

void StreamingLoop::run(Manner manner) const {
  const int threads = manner.threaded ? runtime::machine().threads : 1;
  auto task = [&](int64_t index) {
    const int64_t reads = source_.count() / 256 / threads * 4;
    const int64_t writes = target_.count() / 256 / threads * 4;
    move_lines(reinterpret_cast<const Line*>(source_.bytes().data()) + index * reads, reads,
               reinterpret_cast<Line*>(target_.bytes().data()) + index * writes, writes,
               manner.around_caches);
  };
  if (threads == 1) {
    task(0);
    return;
  }
  runtime::run_on_pool(
      {[](void* closure, int64_t index) { (*static_cast<decltype(task)*>(closure))(index); }, &task,
       threads, threads, false});
}

}  // namespace stride0
