// Where the tiles of a step lie in one call.
#pragma once

#include "runtime/plan/plan.h"

namespace stride0::runtime {

/// Where one call's memory is.
struct Addresses {
  char* const* tensors;
  char* constants;
  char* scratch;
  const int64_t* swapped_places;
  const volatile int* cancel;
  // In one block of a region.
  char* local;
  const int64_t* shifts;  // from the first block, for each operand

  [[nodiscard]] char* of(const Operand& operand) const {
    const Memory& memory = *operand.memory;
    if (memory.kind == Memory::Tensor) return tensors[memory.tensor] + operand.offset;
    if (memory.kind == Memory::Constants) return constants + operand.offset;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing is read there
    if (memory.kind >= Memory::Counter) return reinterpret_cast<char*>(operand.offset);
    if (memory.swaps_with != nullptr) return scratch + swapped_places[memory.slot] + operand.offset;
    return (memory.kind == Memory::Local ? local : scratch) + memory.place + operand.offset;
  }
};

/// Visits a range of a step's tiles.
class TileCursor {
 public:
  TileCursor(const Step& step, const Addresses& addresses, int64_t first)
      : cancel(addresses.cancel), step_(step) {
    const int operands = step.operand_count();
    for (int i = 0; i < operands; ++i) {
      pointers[i] = addresses.of(step.operands[i]);
      if (addresses.shifts != nullptr) pointers[i] = moved(i, addresses.shifts[i]);
    }
    for (int axis = 0; axis < max_kernel_rank; ++axis) extents[axis] = 1;
    for (int turn = 0, rank = step.rank; turn < rank; ++turn) {
      const int axis = step.tiling.axis_in_turn(turn);
      index_[axis] = 0;
      extents[axis] = step.extents[axis];
      if (step.tiling.counts[axis] == 1) continue;
      // A division takes as long as a few vectors of work, and is rarely needed.
      const int64_t count = step.tiling.counts[axis];
      const int64_t turns = first < count ? 0 : first / count;
      move(axis, first - turns * count);
      first = turns;
    }
  }

  void advance() {
    for (int turn = 0; turn < step_.rank; ++turn) {
      const int axis = step_.tiling.axis_in_turn(turn);
      if (step_.tiling.counts[axis] == 1) continue;
      const bool wraps = index_[axis] + 1 == step_.tiling.counts[axis];
      move(axis, wraps ? 0 : index_[axis] + 1);
      if (!wraps) return;
    }
  }

  [[nodiscard]] int64_t first_column() const { return index_[0] * step_.tiling.extents[0]; }
  [[nodiscard]] int64_t elements() const {
    int64_t count = 1;
    for (int axis = 0; axis < step_.rank; ++axis) count *= extents[axis];
    return count;
  }

  const volatile int* cancel;
  char* pointers[max_operands];
  int64_t extents[STRIDE0_MAX_RANK];

 private:
  /// As integers, since a counter starts at null.
  [[nodiscard]] char* moved(int operand, int64_t bytes) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<char*>(reinterpret_cast<intptr_t>(pointers[operand]) + bytes);
  }

  void move(int axis, int64_t to) {
    const int64_t distance = (to - index_[axis]) * step_.tiling.extents[axis];
    for (int i = 0; i < step_.operand_count(); ++i)
      pointers[i] = moved(i, distance * step_.operands[i].strides[axis]);
    index_[axis] = to;
    const bool last = to + 1 == step_.tiling.counts[axis];
    extents[axis] =
        last ? step_.extents[axis] - to * step_.tiling.extents[axis] : step_.tiling.extents[axis];
  }

  const Step& step_;
  int64_t index_[STRIDE0_MAX_RANK];
};

}  // namespace stride0::runtime
