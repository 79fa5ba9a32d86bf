#include "runtime/gpu/launcher.h"

#include <algorithm>

namespace stride0::runtime {

Divisor divisor_for(int64_t number) {
  if (number == 1) return {(1U << 31) + 1, 0};
  const auto shift = static_cast<uint32_t>(std::bit_width(uint64_t(number - 1)));
  return {static_cast<uint32_t>((uint64_t{1} << (31 + shift)) / number + 1), shift};
}

AxisList AxisList::range(int first, int count) {
  AxisList axes;
  while (axes.count < count) axes.add(first + axes.count);
  return axes;
}

Launcher::Launcher(const Plan& plan, const Step& step, const TileCursor& tile,
                   const Addresses& addresses, const stride0_device& device, DeviceSession& session)
    : step(step),
      tile(tile),
      addresses(addresses),
      grid(step.variant->grid),
      call(launch_.call),
      device_(device),
      session_(session) {
  const size_t bytes = grid_call_bytes(step.operand_count());
  std::memset(static_cast<void*>(&launch_), 0, offsetof(Launch, call) + bytes);
  launch_.operands = step.operand_count();
  launch_.bytes = bytes;
  step.variant->code(static_cast<void*>(texts_), nullptr);
  if (step.work != nullptr) call.work = addresses.scratch + step.work->place;
  for (int i = 0; i < launch_.operands; ++i) {
    const Operand& operand = step.operands[i];
    const Memory& memory = *operand.memory;
    if (memory.kind == Memory::Immediate) {
      call.operands[i].value = operand.offset;
    } else if (memory.kind == Memory::Counter) {
      call.operands[i].value = reinterpret_cast<intptr_t>(tile.pointers[i]) / operand.bytes;
    } else if (memory.kind == Memory::Tensor && plan.tensors[memory.tensor].is_passed) {
      std::memcpy(&call.operands[i].value, tile.pointers[i], operand.bytes);
    } else {
      call.operands[i].address = tile.pointers[i];
    }
  }
}

int64_t Launcher::describe_spans(List extents, int slot, int room) {
  int64_t positions = 1;
  for (int axis = 0; axis < room; ++axis) {
    const bool exists = axis < std::ssize(extents);
    call.spans[slot + axis] = divisor_for(exists ? positions : 1);
    if (exists) positions *= extents[axis];
  }
  return positions;
}

void Launcher::describe_terms(int operand, const AxisList& axes, int slot, int room) {
  const Operand& own = step.operands[operand];
  int64_t reach = 0;  // of the axis before
  for (int i = 0; i < room; ++i) {
    const int64_t stride = i < axes.count ? own.strides[axes.numbers[i]] : reach;
    call.operands[operand].terms[slot + i] =
        (stride - reach) >> std::countr_zero(uint32_t(own.bytes));
    if (i < axes.count) reach = stride * tile.extents[axes.numbers[i]];
  }
}

int64_t Launcher::describe_axes(const AxisList& axes, int slot, int room) {
  int64_t extents[max_kernel_rank];
  for (int i = 0; i < axes.count; ++i) extents[i] = tile.extents[axes.numbers[i]];
  for (int i = 0; i < step.operand_count(); ++i) describe_terms(i, axes, slot, room);
  return describe_spans({extents, size_t(axes.count)}, slot, room);
}

void Launcher::add_word(int64_t word) {
  std::memcpy(launch_.room + launch_.bytes, &word, sizeof word);
  launch_.bytes += sizeof word;
}

void Launcher::want_spare_memory(int64_t blocks, int64_t block_bytes) {
  launch_.takes_spare_memory = block_bytes > 0;
  launch_.spare_blocks = blocks;
  launch_.spare_block_bytes = block_bytes;
}

void Launcher::launch(int64_t blocks, int64_t threads, int pass) {
  launch_.text = texts_[pass];
  launch_.blocks = blocks;
  launch_.threads = threads;
  if (blocks > 0 && session_.status == Done) device_.launch(session_, launch_);
}

bool takes_vectors(const Step& step, const Operand& operand, int first, int vector, int64_t bytes,
                   const DLTensor* const* tensors) {
  const int alignment = wide_alignment(static_cast<int>(bytes) * vector);
  int end = first;
  int64_t stretch = 1;
  while (end < step.rank && operand.strides[end] == stretch * bytes) stretch *= step.extents[end++];
  if (end < step.rank && stretch % vector != 0) return false;
  for (int axis = 0; axis < step.rank; ++axis)
    if ((axis < first || axis >= end) && step.extents[axis] > 1 &&
        operand.strides[axis] % alignment != 0)
      return false;
  int64_t address = operand.offset;
  if (operand.memory->kind == Memory::Tensor && tensors != nullptr)
    address += reinterpret_cast<intptr_t>(first_element(*tensors[operand.memory->tensor]));
  return address % alignment == 0;
}

bool allows_wide_accesses(const stride0_variant& variant, const Step& step, int first,
                          const DLTensor* const* tensors) {
  for (int i = 0; i < step.operand_count(); ++i) {
    const bool is_joint = variant.needs.path == Interleaving && i == step.kernel->inputs;
    const int64_t bytes = int64_t{step.operands[i].bytes} * (is_joint ? step.kernel->outputs : 1);
    if ((variant.grid.wide >> i & 1) != 0 &&
        !takes_vectors(step, step.operands[i], first, variant.grid.vector, bytes, tensors))
      return false;
  }
  return true;
}

void describe_reduced_nest(Launcher& launcher) {
  const Step& step = launcher.step;
  const int reduced = step.reduction.axes;
  launcher.call.count = launcher.describe_axes(
      AxisList::range(reduced, std::min(step.rank - reduced, most_kept_axes)), 0, most_kept_axes);
  launcher.call.length =
      launcher.describe_axes(AxisList::range(0, reduced), most_kept_axes, most_reduced_axes);
  launcher.call.pairwise = step.reduction.run_shift == 0 ? 1 : 0;
}

}  // namespace stride0::runtime
