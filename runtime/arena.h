// Memory that is handed out piece by piece and given back all at once.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <span>

namespace stride0::runtime {

/// It has no destructor, so that it can be static without libstdc++: call `clear`.
class Arena {
 public:
  /// Frees everything. `buffer`, aligned to 16 bytes, is then used before the heap is.
  void clear(std::span<char> buffer = {}) {
    while (Chunk* chunk = chunks_) {
      chunks_ = chunk->previous;
      std::free(chunk);
    }
    unused_ = buffer;
    heap_bytes_ = 0;
  }

  /// Null when memory runs out.
  void* allocate(size_t bytes) {
    bytes = (bytes + 15) & ~size_t{15};
    if (bytes >= unused_.size()) {
      const size_t size = bytes + std::clamp<size_t>(heap_bytes_ / 4, 8 << 10, 1 << 20);
      auto* chunk = static_cast<Chunk*>(std::malloc(sizeof(Chunk) + size));
      if (chunk == nullptr) return nullptr;
      chunk->previous = chunks_;
      chunks_ = chunk;
      unused_ = {reinterpret_cast<char*>(chunk + 1), size};
      heap_bytes_ += size;
    }
    char* const memory = unused_.data();
    unused_ = unused_.subspan(bytes);
    return memory;
  }

  [[nodiscard]] size_t heap_bytes() const { return heap_bytes_; }

 private:
  struct alignas(16) Chunk {
    Chunk* previous;
  };
  Chunk* chunks_ = nullptr;
  std::span<char> unused_;
  size_t heap_bytes_ = 0;
};

}  // namespace stride0::runtime
