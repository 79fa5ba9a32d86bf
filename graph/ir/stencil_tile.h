// How a block of a GPU covers a stencil: a tile of what it stores, and the boxes around that tile
// of each op and array.
#pragma once

#include "graph/ir/kernel.h"

namespace stride0 {

struct StencilTile {
  /// Along one axis. Tile t of length n needs the positions from scale * n * t + low to
  /// scale * (n * t + n - 1) + high.
  struct Range {
    int64_t scale = 1;
    int64_t low = 0;
    int64_t high = 0;

    [[nodiscard]] int64_t extent(int64_t tile) const { return scale * (tile - 1) + high - low + 1; }
  };
  using Box = std::vector<Range>;

  std::vector<Box> ops;  // in the positions of the arrays that they write
  struct Array {
    Element type;
    Box box;
    int64_t place = 0;  // in shared memory, in bytes
  };
  std::vector<Array> arrays;

  std::vector<int64_t> extents;
  /// A thread takes several neighbouring positions along this axis, so that they share their
  /// loads. -1 if there is only one axis.
  int walked_axis;
  std::vector<int64_t> threads;  // along each axis
  int64_t shared_bytes = 0;

  /// With at most so many threads and so many positions for each. None if the halos are too wide,
  /// or an array is read at two scales.
  static std::optional<StencilTile> of(const Kernel& kernel, int most_threads, int most_positions);
  /// Its first choice among those.
  static std::optional<std::pair<int, int>> usual_threads_and_positions(const Kernel& kernel);

  [[nodiscard]] int64_t thread_count() const;
  /// The part of its largest box that no other tile computes too.
  [[nodiscard]] double share_of_its_own() const;
};

}  // namespace stride0
