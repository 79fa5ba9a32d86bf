// Copies between strided boxes and compact blocks.
#pragma once

#include <cstdint>

namespace stride0::runtime {

/// Innermost axis first; strides in bytes.
struct Box {
  int rank;
  const std::int64_t* extents;
  const std::int64_t* strides;
  int bytes;  // of an element

  [[nodiscard]] bool is_compact() const;
};

/// May write up to `gather_slack` bytes past the block's end.
void gather(char* block, const char* source, const Box& box);
constexpr int gather_slack = 32;

void scatter(char* target, const char* block, const Box& box, bool stream);

#ifdef __x86_64__
constexpr bool can_stream = true;
#else
constexpr bool can_stream = false;
#endif

/// Writes around the caches. Call `finish_streaming` before another thread reads the target.
void stream_out(char* target, const char* block, std::int64_t bytes);
void finish_streaming();

}  // namespace stride0::runtime
