// Finds accesses of different threads to one byte, with nothing to put them in order.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace stride0::stand_in {

/// The latest write of a byte, and the reads since.
struct Touches {
  struct Touch {
    uint32_t time = 0;
    uint16_t first = 0;  // of the threads that made it
    uint16_t last = 0;
  };
  Touch write;
  Touch read;
};

/// The time within one launch.
class RaceFinder {
 public:
  void start_block() { block_start_ = barrier_ = ++now_; }
  void pass_barrier() { barrier_ = ++now_; }
  void pass_warp_barrier(int warp) { warp_barriers_[warp] = ++now_; }

  void read(uint16_t thread, std::span<Touches> bytes) const;
  /// With `may_overwrite`, the order of two writes is taken not to matter.
  void write(uint16_t thread, std::span<Touches> bytes, bool may_overwrite) const;

 private:
  [[nodiscard]] bool precedes(Touches::Touch touch, uint16_t thread) const;

  uint32_t now_ = 0;
  uint32_t block_start_ = 0;
  uint32_t barrier_ = 0;
  std::array<uint32_t, 32> warp_barriers_{};
};

}  // namespace stride0::stand_in
