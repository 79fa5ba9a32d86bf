#include "runtime/cpu/copy.h"

#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace stride0::runtime {
namespace {

using std::int64_t;

template <typename T>
T load(const char* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <typename T>
void store(char* address, const T& value) {
  std::memcpy(address, &value, sizeof value);
}

/// Drops outer axes of extent 1, and folds leading contiguous axes into the first.
struct Simplified {
  int64_t extents[66];
  int64_t strides[66];
  int rank = 0;

  explicit Simplified(const Box& box) {
    for (int axis = 0; axis < box.rank; ++axis) {
      if (box.extents[axis] == 1) continue;
      if (rank > 0 && box.strides[axis] == strides[rank - 1] * extents[rank - 1]) {
        extents[rank - 1] *= box.extents[axis];
      } else {
        extents[rank] = box.extents[axis];
        strides[rank++] = box.strides[axis];
      }
    }
    for (; rank < 2; ++rank) {
      extents[rank] = 1;
      strides[rank] = box.bytes;
    }
  }
};

template <typename T>
char* gather_plane(char* block, const char* source, const Simplified& box, int64_t rows) {
  using Vector [[gnu::vector_size(16)]] = T;
  const int64_t columns = box.extents[0];
  const int64_t step = box.strides[0];
  const int64_t row_step = box.strides[1];
  const int64_t row_bytes = columns * sizeof(T);
  char* const end = block + row_bytes * rows;
  // Short rows are written with whole vectors; the next row overwrites the excess.
  if (step == 0 && row_bytes <= 16) {
    for (; block < end; block += row_bytes, source += row_step)
      store(block, Vector{} + load<T>(source));
  } else if (step == 0) {
    for (; block < end; block += row_bytes, source += row_step) {
      const Vector value = Vector{} + load<T>(source);
      for (int64_t at = 0; at < row_bytes; at += 32) {
        store(block + at, value);
        store(block + at + 16, value);
      }
    }
  } else if (step == sizeof(T) && row_bytes >= 16) {
    for (; block < end; block += row_bytes, source += row_step) {
      if (row_bytes > 256) {
        std::memcpy(block, source, row_bytes);
        continue;
      }
      for (int64_t at = 0; at + 16 < row_bytes; at += 16)
        store(block + at, load<Vector>(source + at));
      store(block + row_bytes - 16, load<Vector>(source + row_bytes - 16));
    }
  } else {
    for (; block < end; block += row_bytes, source += row_step)
      for (int64_t x = 0; x < columns; ++x)
        store(block + x * sizeof(T), load<T>(source + x * step));
  }
  return end;
}

template <typename T>
char* gather_axis(char* block, const char* source, const Simplified& box, int axis) {
  if (axis > 0 && box.strides[axis] == 0 && box.extents[axis] > 1) {
    const char* const end = axis == 1 ? gather_plane<T>(block, source, box, 1)
                                      : gather_axis<T>(block, source, box, axis - 1);
    const int64_t bytes = end - block;
    const int64_t total = bytes * box.extents[axis];
    for (int64_t done = bytes; done < total; done *= 2)
      std::memcpy(block + done, block, done < total - done ? done : total - done);
    return block + total;
  }
  if (axis == 1) return gather_plane<T>(block, source, box, box.extents[1]);
  for (int64_t i = 0; i < box.extents[axis]; ++i)
    block = gather_axis<T>(block, source + i * box.strides[axis], box, axis - 1);
  return block;
}

template <typename T>
const char* scatter_axis(char* target, const char* block, const Simplified& box, int axis,
                         bool stream) {
  const int64_t extent = box.extents[axis];
  const int64_t step = box.strides[axis];
  if (axis > 0) {
    for (int64_t i = 0; i < extent; ++i)
      block = scatter_axis<T>(target + i * step, block, box, axis - 1, stream);
    return block;
  }
  if (step != sizeof(T)) {
    for (int64_t x = 0; x < extent; ++x) store(target + x * step, load<T>(block + x * sizeof(T)));
  } else if (stream) {
    stream_out(target, block, extent * step);
  } else {
    std::memcpy(target, block, extent * step);
  }
  return block + extent * sizeof(T);
}

template <typename Function>
void with_element(int bytes, Function function) {
  switch (bytes) {
    case 1: function(std::uint8_t{}); break;
    case 2: function(std::uint16_t{}); break;
    case 4: function(std::uint32_t{}); break;
    default: function(std::uint64_t{});
  }
}

}  // namespace

bool Box::is_compact() const {
  int64_t stride = bytes;
  for (int axis = 0; axis < rank; stride *= extents[axis++])
    if (extents[axis] != 1 && strides[axis] != stride) return false;
  return true;
}

void gather(char* block, const char* source, const Box& box) {
  const Simplified simple(box);
  with_element(box.bytes,
               [&]<typename T>(T) { gather_axis<T>(block, source, simple, simple.rank - 1); });
}

void scatter(char* target, const char* block, const Box& box, bool stream) {
  const Simplified simple(box);
  with_element(box.bytes, [&]<typename T>(T) {
    scatter_axis<T>(target, block, simple, simple.rank - 1, stream);
  });
}

#ifdef __x86_64__
void stream_out(char* target, const char* block, int64_t bytes) {
  // The ends are streamed too: one ordinary store would fetch its whole cache line.
  const auto stream_ends = [&](int64_t count) {
    for (const char* const end = block + count; block < end;) {
      const bool word = end - block >= 4 && reinterpret_cast<std::uintptr_t>(target) % 4 == 0;
      if (word) {
        _mm_stream_si32(reinterpret_cast<int*>(target), load<int>(block));
      } else {
        *target = *block;
      }
      target += word ? 4 : 1;
      block += word ? 4 : 1;
    }
    bytes -= count;
  };
  const auto stream_vector = [&](int at) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(target + at), load<__m128i>(block + at));
  };
  const auto head = static_cast<int64_t>(-reinterpret_cast<std::uintptr_t>(target) % 16);
  stream_ends(head < bytes ? head : bytes);
  for (; bytes >= 64; bytes -= 64, target += 64, block += 64)
    for (int at = 0; at < 64; at += 16) stream_vector(at);
  for (; bytes >= 16; bytes -= 16, target += 16, block += 16) stream_vector(0);
  stream_ends(bytes);
}

void finish_streaming() { _mm_sfence(); }
#else
void stream_out(char* target, const char* block, int64_t bytes) {
  std::memcpy(target, block, bytes);
}
void finish_streaming() {}
#endif

}  // namespace stride0::runtime
