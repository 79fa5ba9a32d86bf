#include "runtime/plan/locals.h"

#include "runtime/integers.h"

namespace stride0::runtime {

Locals::Locals(Planner& planner, const Cutting& cutting, int64_t tile)
    : cutting_(cutting), tile_(tile) {
  for (const Fit& fit : cutting.fits()) {
    for (const Operand& output : fit.step->outputs()) {
      Layout layout{layouts_, output.memory};
      for (int cut = 0; cut < cutting.cuts; ++cut) layout.strides[cut] = fit.stride(output, cut);
      if (output.memory->kind != Memory::Scratch || !stays_in_its_blocks(layout)) continue;
      output.memory->kind = Memory::Local;
      output.memory->bytes = compacted(layout, output.memory->bytes, true);
      layouts_ = &(planner.make<Layout>(1)[0] = layout);
    }
  }
}

/// Whether every use of the memory is in the region, and each address belongs to one block.
bool Locals::stays_in_its_blocks(const Layout& layout) const {
  const List strides(layout.strides, cutting_.cuts);
  for (int cut = 0; cut < cutting_.cuts; ++cut) {
    if (strides[cut] <= 0) return false;
    for (const int64_t other : strides)
      if (other > strides[cut] && other % (strides[cut] * cutting_.extents[cut]) != 0) return false;
  }
  int uses = 0;
  for (const Fit& fit : cutting_.fits()) {
    for (const Operand& operand : fit.step->all()) {
      if (operand.memory != layout.memory) continue;
      ++uses;
      for (int cut = 0; cut < cutting_.cuts; ++cut) {
        if (fit.stride(operand, cut) != strides[cut]) return false;
        const auto [low, high] = cutting_.reach(fit, operand, cut);
        if (low < 0 || low % (strides[cut] * cutting_.extents[cut]) + high - low > strides[cut])
          return false;
      }
    }
  }
  return uses == layout.memory->uses;
}

/// A distance in the whole value, as one in a block.
int64_t Locals::compacted(const Layout& layout, int64_t bytes, bool is_size) const {
  if (bytes < 0) return -compacted(layout, -bytes, is_size);
  int64_t strides[most_cuts];
  std::ranges::copy(layout.strides, strides);
  for (int turn = 0; turn < cutting_.cuts; ++turn) {
    const auto cut = std::max_element(strides, strides + cutting_.cuts) - strides;
    const int64_t period = strides[cut] * cutting_.extents[cut];
    if (is_size) bytes = round_up(bytes, period);
    bytes = bytes / period * strides[cut] * (cut + 1 == cutting_.cuts ? tile_ : 1) + bytes % period;
    strides[cut] = 0;
  }
  return bytes;
}

void Locals::compact(Operand& operand, int axes) const {
  for (const Layout* layout = layouts_; layout != nullptr; layout = layout->next) {
    if (layout->memory != operand.memory) continue;
    operand.offset = compacted(*layout, operand.offset, false);
    for (int64_t& stride : std::span(operand.strides, axes))
      stride = compacted(*layout, stride, false);
  }
}

}  // namespace stride0::runtime
