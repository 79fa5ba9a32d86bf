#include "runtime/cpu/prefetcher.h"

#include "runtime/integers.h"
#include "runtime/plan/tiles.h"

namespace stride0::runtime {

bool Prefetcher::brings_in(const Operand& input) const {
  return std::any_of(streams_, streams_ + stream_count_, [&](const Stream& stream) {
    return stream.operand->memory == input.memory &&
           std::abs(stream.operand->offset - input.offset) < transfer_bytes;
  });
}

/// The first axis counts transfers.
void Prefetcher::list(const int64_t* extents, const int64_t* strides, int axis, int64_t first) {
  for (int64_t i = 0; i < extents[axis] && count_ < most_transfers; ++i, first += strides[axis]) {
    if (axis == 0) {
      addresses_[count_++] = first;
    } else {
      list(extents, strides, axis - 1, first);
    }
  }
}

void Prefetcher::follow(const Step& step, int number, const int64_t* extents, int key) {
  const Operand& operand = step.operands[number];
  if (!operand.is_fetched || operand.memory->kind == Memory::Local ||
      stream_count_ == most_streams || brings_in(operand))
    return;
  // From the smallest stride up, axes that leave no large gap make one stretch.
  int order[STRIDE0_MAX_RANK];
  axes_by_stride(step, operand, order);
  int64_t counts[STRIDE0_MAX_RANK + 1];
  int64_t strides[STRIDE0_MAX_RANK + 1];
  int outermost = 0;
  int64_t lowest = 0;
  int64_t stretch = operand.bytes;
  for (const int axis : std::span(order, step.rank)) {
    const int64_t stride = std::abs(operand.strides[axis]);
    lowest += std::min<int64_t>(operand.strides[axis], 0) * (extents[axis] - 1);
    if (stride < stretch + transfer_bytes) {
      stretch += stride * (extents[axis] - 1);
    } else {
      counts[++outermost] = extents[axis];
      strides[outermost] = stride;
    }
  }
  counts[0] = divide_up(stretch, transfer_bytes);
  strides[0] = transfer_bytes;
  const int before = count_;
  list(counts, strides, outermost, lowest);
  streams_[stream_count_++] = {&operand, key, count_ - before, 0};
}

}  // namespace stride0::runtime
