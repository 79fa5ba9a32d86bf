// Working memory that outlives a call, so that repeated calls allocate nothing and need little
// stack.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <span>

namespace stride0::runtime {

/// What a task may use for operands that pass through blocks.
constexpr std::int64_t block_memory = 72 << 10;
/// The most scratch memory that a library keeps between calls.
constexpr std::int64_t most_retained_scratch = 256 << 20;

/// Spreads threads over a table, and gives each the same place every time.
inline std::uint64_t thread_hash() { return pthread_self() * 0x9E3779B97F4A7C15; }

/// Static memory, for work that waits for nothing while it holds it. So this cannot fail.
class BlockLease {
 public:
  /// With room to align each operand's block.
  static constexpr std::int64_t bytes = block_memory + (4 << 10);

  BlockLease();
  ~BlockLease();
  BlockLease(const BlockLease&) = delete;
  BlockLease& operator=(const BlockLease&) = delete;

  /// Aligned to a cache line.
  [[nodiscard]] std::span<char> memory() const;

 private:
  struct Block* block_;
};

/// As in stride0_resources.
char* take_scratch(std::int64_t bytes, void** ticket);
void return_scratch(char* memory, void* ticket);
/// Frees all that is kept and not in use.
void free_scratch();

}  // namespace stride0::runtime
