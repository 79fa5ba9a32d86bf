#include "runtime/workspace.h"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>

#include "runtime/integers.h"

namespace stride0::runtime {

using std::int64_t;

struct Block {
  alignas(64) std::atomic<bool> taken;
  alignas(64) char memory[BlockLease::bytes];
};

/// Where one allocation is kept between calls.
struct Shelf {
  alignas(64) std::atomic<bool> taken;
  char* memory;
  int64_t bytes;
};

namespace {

// Pages that no thread has used cost no memory.
Block blocks[256];
Shelf shelves[256];
std::atomic<int64_t> retained;

template <typename Slot, size_t Count>
Slot* take_one(Slot (&slots)[Count]) {
  const size_t home = thread_hash() >> 32;
  for (size_t probe = 0; probe < Count; ++probe) {
    Slot& slot = slots[(home + probe) % Count];
    if (!slot.taken.exchange(true, std::memory_order_acquire)) return &slot;
  }
  return nullptr;
}

char* allocate(int64_t bytes) {
  constexpr int64_t huge_page = 2 << 20;
  const int64_t alignment = bytes >= 2 * huge_page ? huge_page : 256;
  void* const memory = std::aligned_alloc(alignment, round_up(bytes, alignment));
  if (memory != nullptr && alignment == huge_page) madvise(memory, bytes, MADV_HUGEPAGE);
  return static_cast<char*>(memory);
}

void empty(Shelf& shelf) {
  std::free(shelf.memory);
  retained -= shelf.bytes;
  shelf.memory = nullptr;
  shelf.bytes = 0;
}

/// Empties shelves that are not in use, until no more than `bytes` are retained.
void trim_to(int64_t bytes) {
  for (Shelf& shelf : shelves) {
    if (retained <= bytes) return;
    if (shelf.taken.exchange(true, std::memory_order_acquire)) continue;
    empty(shelf);
    shelf.taken.store(false, std::memory_order_release);
  }
}

}  // namespace

BlockLease::BlockLease() {
  while ((block_ = take_one(blocks)) == nullptr) sched_yield();
}

BlockLease::~BlockLease() { block_->taken.store(false, std::memory_order_release); }

std::span<char> BlockLease::memory() const { return block_->memory; }

char* take_scratch(int64_t bytes, void** ticket) {
  Shelf* const shelf = bytes <= most_retained_scratch ? take_one(shelves) : nullptr;
  *ticket = shelf;
  if (shelf == nullptr) return allocate(bytes);
  if (shelf->bytes < bytes) {
    empty(*shelf);
    // Up to an eighth more, so that a length which grows from call to call rarely allocates.
    bytes = round_up(bytes, std::max<int64_t>(std::bit_floor<std::uint64_t>(bytes) / 8, 4096));
    shelf->memory = allocate(bytes);
    if (shelf->memory != nullptr) retained += shelf->bytes = bytes;
    trim_to(most_retained_scratch);
  }
  return shelf->memory;
}

void return_scratch(char* memory, void* ticket) {
  auto* const shelf = static_cast<Shelf*>(ticket);
  if (shelf == nullptr) return std::free(memory);
  if (retained.load(std::memory_order_relaxed) > most_retained_scratch) empty(*shelf);
  shelf->taken.store(false, std::memory_order_release);
}

[[gnu::destructor]] void free_scratch() { trim_to(0); }

}  // namespace stride0::runtime
