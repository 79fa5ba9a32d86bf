// Memory of one plan. Ordinary plans fit in place, so that a call does not touch the heap.
#pragma once

#include <cstddef>
#include <cstdlib>

namespace stride0::runtime {

/// Zero-initialise it. It has no destructor, so that it can be static without libstdc++.
class Arena {
 public:
  /// Null when memory runs out.
  void* allocate(size_t bytes) {
    bytes = (bytes + 15) & ~size_t{15};
    if (bytes > left_ || next_ == nullptr) {
      if (next_ == nullptr && bytes <= sizeof in_place_) {
        next_ = in_place_;
        left_ = sizeof in_place_;
      } else {
        const size_t size = bytes + sizeof in_place_;
        auto* chunk = static_cast<Chunk*>(std::malloc(sizeof(Chunk) + size));
        if (chunk == nullptr) return nullptr;
        chunk->previous = chunks_;
        chunks_ = chunk;
        next_ = reinterpret_cast<char*>(chunk + 1);
        left_ = size;
      }
    }
    left_ -= bytes;
    next_ += bytes;
    return next_ - bytes;
  }

  void clear() {
    while (Chunk* chunk = chunks_) {
      chunks_ = chunk->previous;
      std::free(chunk);
    }
    next_ = nullptr;
    left_ = 0;
  }

 private:
  struct alignas(16) Chunk {
    Chunk* previous;
  };
  Chunk* chunks_;
  char* next_;
  size_t left_;
  alignas(16) char in_place_[32 << 10];
};

}  // namespace stride0::runtime
