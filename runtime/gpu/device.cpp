#include "runtime/gpu/device.h"

#include <algorithm>
#include <cstring>

#include "runtime/cpu/copy.h"
#include "runtime/gpu/geometry.h"
#include "runtime/gpu/resident.h"
#include "runtime/integers.h"
#include "runtime/plan/control_flow.h"
#include "runtime/resources.h"
#include "runtime/shapes/tensors.h"

namespace stride0::runtime {
namespace {

ResidentList resident_constants;

/// A host tensor, innermost axis first. An element's own words are an axis, since it may be
/// complex.
struct HostLayout {
  int64_t extents[STRIDE0_MAX_RANK + 1];
  int64_t strides[STRIDE0_MAX_RANK + 1];
  Box box;

  HostLayout(const TensorPlan& tensor, int bytes)
      : box{static_cast<int>(tensor.shape.size()) + 1, extents, strides, std::min(bytes, 8)} {
    extents[0] = bytes / box.bytes;
    strides[0] = box.bytes;
    std::ranges::reverse_copy(tensor.shape, extents + 1);
    std::ranges::reverse_copy(tensor.strides, strides + 1);
  }
};

class DeviceRun {
 public:
  explicit DeviceRun(const DeviceCall& call)
      : call_(call), device_(*call.function.device), addresses_{call.addresses} {}

  Status run() {
    session_.stream = call_.stream;
    if (const Status status = find_device()) return status;
    const int64_t landing_bytes = largest_strided_download();
    const ScratchLease landing(landing_bytes);
    if (landing_bytes > 0 && landing.memory() == nullptr)
      return fail(OutOfMemory, "cannot allocate %lld bytes to copy a result from the device",
                  static_cast<long long>(landing_bytes));
    device_.open(session_);
    if (session_.status != Done) return session_.status;
    refuse_host_tensors_in_a_capture();
    refuse_flags_in_a_capture();
    place_operands();
    const bool started = session_.status == Done;
    Course course(call_.plan, call_.cancel);
    addresses_.swapped_places = course.swapped_places();
    if (started) course.follow(call_.plan.steps, *this);
    for (int i = call_.function.arguments; i < parameters() && !course.was_cut_short(); ++i)
      download(i, landing.memory());
    if (addresses_.scratch != nullptr) device_.release(session_, addresses_.scratch);
    device_.close(session_);
    if (session_.status == Done) return course.status(call_.function);
    // Results may have changed by now, which only a failure of the device allows.
    return started ? DeviceFailed : session_.status;
  }

  // For Course.
  int run(const Step& step) {
    TileCursor tile(step, addresses_, 0);
    for (int64_t left = step.tiling.tiles; left > 0 && session_.status == Done; --left) {
      Launcher launcher(call_.plan, step, tile, addresses_, device_, session_);
      launch_tile(launcher);
      tile.advance();
    }
    return session_.status == Done ? 0 : -1;
  }

  /// False after a failure, which ends every loop.
  bool is_set(const Operand& flag) {
    char value = 0;
    if (session_.status == Done)
      device_.copy(session_, Direction::ToHost, &value, addresses_.of(flag), 1);
    return value != 0;
  }

 private:
  [[nodiscard]] int parameters() const { return call_.function.arguments + call_.function.results; }
  [[nodiscard]] HostLayout layout_of(int index) const {
    return {call_.plan.tensors[index], bytes_for_bits(call_.function.parameters[index].bits)};
  }

  Status find_device() {
    int first = -1;
    for (int i = 0; i < parameters(); ++i) {
      // Every device reaches managed memory.
      if (on_host(*call_.tensors[i]) || call_.tensors[i]->device.device_type == kDLCUDAManaged)
        continue;
      const int id = call_.tensors[i]->device.device_id;
      if (first >= 0 && id != session_.device_id)
        return fail(Refused, "%s is on device %d, but %s is on device %d",
                    ParameterName(call_.function, first).text, session_.device_id,
                    ParameterName(call_.function, i).text, id);
      first = i;
      session_.device_id = id;
    }
    session_.takes_current_device = first < 0;
    return Done;
  }

  void refuse_host_tensors_in_a_capture() {
    for (int i = 0; i < parameters(); ++i) {
      if (!is_copied(i)) continue;
      if (device_.is_capturing(session_))
        session_.status = fail(
            Refused, "%s is on the host, but must be on the device while the stream is captured",
            ParameterName(call_.function, i).text);
      return;
    }
  }

  void refuse_flags_in_a_capture() {
    const Step* step = call_.plan.steps;
    while (step != nullptr && (step->kind != StageKind::Test || step->count != nullptr) &&
           step->kind != StageKind::Verify)
      step = step->next;
    if (step != nullptr && device_.is_capturing(session_))
      session_.status =
          fail(Refused,
               "the host must wait for this function's loops or checks on data, so it "
               "cannot be called while the stream is captured");
  }

  [[nodiscard]] bool is_copied(int index) const {
    return call_.addresses[index] != nullptr && on_host(*call_.tensors[index]);
  }

  /// What the copy of a host argument takes, with room to keep its alignment.
  [[nodiscard]] int64_t upload_bytes(int argument) const {
    const TensorPlan& tensor = call_.plan.tensors[argument];
    return is_copied(argument) && !tensor.is_passed ? round_up(tensor.high - tensor.low + 16, 256)
                                                    : 0;
  }

  /// `block` is aligned, and the copy starts `lead` bytes into it. A scalar is put there without
  /// waiting for the stream.
  void upload(char* block, int64_t lead, const char* from, int64_t bytes) {
    char words[32] = {};
    if (bytes > 16) return device_.copy(session_, Direction::ToDevice, block + lead, from, bytes);
    std::memcpy(words + lead, from, bytes);
    const int64_t first = lead / 4 * 4;
    device_.put(session_, block + first, words + first, divide_up(lead + bytes - first, 4));
  }

  /// One allocation holds the scratch memory and the host's arguments.
  void place_operands() {
    const Plan& plan = call_.plan;
    int64_t total = plan.scratch_bytes;
    for (int i = 0; i < call_.function.arguments; ++i) total += upload_bytes(i);
    if (total > 0) addresses_.scratch = device_.allocate(session_, total);
    if (session_.status != Done) return;
    char* next = addresses_.scratch + plan.scratch_bytes;
    for (int i = 0; i < call_.function.arguments; ++i) {
      if (upload_bytes(i) == 0) continue;
      const TensorPlan& tensor = plan.tensors[i];
      const char* const from = call_.addresses[i] + tensor.low;
      // The plan chose its variants for this alignment.
      const int64_t lead = reinterpret_cast<intptr_t>(from) & 15;
      upload(next, lead, from, tensor.high - tensor.low);
      call_.addresses[i] = next + lead - tensor.low;
      next += upload_bytes(i);
    }
    for (const Memory* list = plan.uploads; list != nullptr; list = list->next)
      device_.put(session_, addresses_.scratch + list->place, list->contents.data(),
                  list->bytes / 4);

    const stride0_function& function = call_.function;
    if (function.constant_bytes == 0) return;
    addresses_.constants = static_cast<char*>(resident_constants.find(
        session_, function.constants, function.serial,
        [&] { return device_.keep(session_, function.constants, function.constant_bytes); }));
  }

  /// A strided result lands in compact memory first.
  [[nodiscard]] int64_t largest_strided_download() const {
    int64_t bytes = 0;
    for (int i = call_.function.arguments; i < parameters(); ++i)
      if (const Memory* const relay = call_.plan.tensors[i].relay)
        if (!layout_of(i).box.is_compact()) bytes = std::max(bytes, relay->bytes);
    return bytes;
  }

  void download(int index, char* landing) {
    const Memory* const relay = call_.plan.tensors[index].relay;
    if (relay == nullptr || relay->bytes == 0 || session_.status != Done) return;
    const HostLayout layout = layout_of(index);
    const bool compact = layout.box.is_compact();
    device_.copy(session_, Direction::ToHost, compact ? call_.addresses[index] : landing,
                 addresses_.scratch + relay->place, relay->bytes);
    if (!compact && session_.status == Done)
      scatter(call_.addresses[index], landing, layout.box, false);
  }

  const DeviceCall& call_;
  const stride0_device& device_;
  DeviceSession session_;
  Addresses addresses_;
};

}  // namespace

Status execute_on_device(const DeviceCall& call) { return DeviceRun(call).run(); }

}  // namespace stride0::runtime
