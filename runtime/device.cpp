#include "runtime/device.h"

#include <algorithm>
#include <cstring>

#include "runtime/copy.h"
#include "runtime/execute.h"
#include "runtime/integers.h"
#include "runtime/overlap.h"
#include "runtime/resident.h"
#include "runtime/tensors.h"

namespace stride0::runtime {
namespace {

ResidentList resident_constants;

class DeviceRun {
 public:
  explicit DeviceRun(const DeviceCall& call) : call_(call), device_(*call.function.device) {}

  Status run() {
    session_.stream = call_.stream;
    if (const Status status = find_device()) return status;
    device_.open(session_);
    if (session_.status != Done) return session_.status;
    place_operands();
    current_session() = &session_;
    for (const Step* step = call_.plan.steps; step && session_.status == Done; step = step->next)
      launch(*step);
    for (int i = call_.function.arguments; i < parameters(); ++i) download(i);
    if (memory_ != nullptr) device_.release(session_, memory_);
    device_.close(session_);
    return session_.status;
  }

 private:
  [[nodiscard]] int parameters() const { return call_.function.arguments + call_.function.results; }

  Status find_device() {
    int first = -1;
    for (int i = 0; i < parameters(); ++i) {
      if (on_host(*call_.tensors[i])) continue;
      const int id = call_.tensors[i]->device.device_id;
      if (first >= 0 && id != session_.device_id)
        return fail(Refused, "%s is on device %d, but %s is on device %d",
                    ParameterName(call_.function, first).text, session_.device_id,
                    ParameterName(call_.function, i).text, id);
      first = i;
      session_.device_id = id;
    }
    return Done;
  }

  /// One allocation holds the scratch, host arguments, and arguments that results would overwrite.
  void place_operands() {
    const Plan& plan = call_.plan;
    int64_t copy_at[max_parameters];
    int64_t total = plan.scratch_bytes;
    for (int i = 0; i < call_.function.arguments; ++i) {
      copy_at[i] = -1;
      if (call_.bases[i] == nullptr) continue;
      if (!on_host(*call_.tensors[i]) &&
          (!call_.in_place || is_safe_in_place(call_.function, plan, call_.bases, i)))
        continue;
      // The plan chose its variants for this alignment.
      copy_at[i] = total + (reinterpret_cast<intptr_t>(call_.bases[i] + plan.tensors[i].low) & 15);
      total += round_up(plan.tensors[i].high - plan.tensors[i].low + 16, 256);
    }
    if (total > 0) memory_ = device_.allocate(session_, total);
    if (session_.status != Done) return;
    call_.bases[scratch_source] = memory_;
    for (int i = 0; i < call_.function.arguments; ++i) {
      if (copy_at[i] < 0) continue;
      const TensorPlan& tensor = plan.tensors[i];
      device_.copy(session_,
                   on_host(*call_.tensors[i]) ? Direction::ToDevice : Direction::WithinDevice,
                   memory_ + copy_at[i], call_.bases[i] + tensor.low, tensor.high - tensor.low);
      call_.bases[i] = memory_ + copy_at[i] - tensor.low;
    }
    for (const Upload* upload = plan.uploads; upload != nullptr; upload = upload->next)
      device_.copy(session_, Direction::ToDevice, memory_ + upload->offset, upload->values.data(),
                   upload->values.size_bytes());

    const stride0_function& function = call_.function;
    if (function.constant_bytes == 0) return;
    call_.bases[constant_source] = static_cast<char*>(
        resident_constants.find(session_, function.constants, function.serial, [&] {
          char* const constants = device_.allocate(session_, function.constant_bytes);
          device_.copy(session_, Direction::ToDevice, constants, function.constants,
                       function.constant_bytes);
          device_.synchronise(session_);  // other streams will read them
          return constants;
        }));
  }

  void launch(const Step& step) const {
    KernelCall kernel(step);
    TileCursor tile(step, call_.bases, 0);
    for (int64_t left = step.tile_count; left > 0; --left, tile.advance()) {
      kernel.point_at(tile);
      kernel.run(tile.extents, tile.first_column());
    }
  }

  void download(int index) {
    const TensorPlan& tensor = call_.plan.tensors[index];
    if (tensor.relay < 0 || tensor.low == tensor.high || session_.status != Done) return;
    // Innermost first, with the element's own words as an axis, since it may be complex.
    const int bytes = call_.function.parameters[index].bits / 8;
    const int word = std::min(bytes, 8);
    int64_t extents[STRIDE0_MAX_RANK + 1] = {bytes / word};
    int64_t strides[STRIDE0_MAX_RANK + 1] = {word};
    std::ranges::reverse_copy(tensor.shape, extents + 1);
    std::ranges::reverse_copy(tensor.strides, strides + 1);
    const Box box{static_cast<int>(tensor.shape.size()) + 1, extents, strides, word};
    const size_t size = count_elements(extents, box.rank) * word;
    if (box.is_compact()) {
      device_.copy(session_, Direction::ToHost, call_.bases[index], memory_ + tensor.relay, size);
      return;
    }
    char* const compact = static_cast<char*>(std::malloc(size));
    if (compact == nullptr) {
      session_.status =
          fail(OutOfMemory, "cannot allocate %zu bytes to copy a result from the device", size);
      return;
    }
    device_.copy(session_, Direction::ToHost, compact, memory_ + tensor.relay, size);
    if (session_.status == Done) scatter(call_.bases[index], compact, box, false);
    std::free(compact);
  }

  const DeviceCall& call_;
  const stride0_device& device_;
  DeviceSession session_;
  char* memory_ = nullptr;
};

}  // namespace

DeviceSession*& current_session() {
  thread_local DeviceSession* session;
  return session;
}

Status execute_on_device(const DeviceCall& call) { return DeviceRun(call).run(); }

}  // namespace stride0::runtime

// The operands are on the device before a kernel is called, so Halide has nothing to move.
int halide_copy_to_device(void* /*user*/, halide_buffer_t* /*buffer*/,
                          const halide_device_interface_t* /*device*/) {
  return 0;
}
