#include "runtime/plan_cache.h"

#include <pthread.h>

#include <atomic>
#include <cstring>

#include "runtime/integers.h"
#include "runtime/machine.h"
#include "runtime/tensors.h"

namespace stride0::runtime {
namespace {

/// Everything that a plan depends on.
struct Key {
  static constexpr size_t capacity = 512;
  size_t size;
  int64_t words[capacity];

  /// False if the request is too large or too odd to remember.
  bool describe(const Request& request, std::uint64_t& hash) {
    size_t used = 0;
    const auto add = [&](int64_t word) {
      words[used++] = word;
      hash = std::rotl(hash, 9) ^ word;
    };
    const stride0_function& function = *request.function;
    add(reinterpret_cast<intptr_t>(&function));
    add(function.serial << 24 | request.threads << 8 | int(request.goal) << 1 |
        int(request.in_place));
    const int count = function.arguments + (request.goal == Goal::Launch ? function.results : 0);
    for (int i = 0; i < count; ++i) {
      const DLTensor& tensor = *request.tensors[i];
      if (used + size_t{2} * tensor.ndim + 2 > capacity) return false;
      // GPU variants depend on alignment.
      const auto misalignment =
          function.device ? reinterpret_cast<intptr_t>(first_element(tensor)) & 15 : 0;
      add(int64_t{std::bit_cast<uint32_t>(tensor.dtype)} | int64_t{tensor.ndim} << 32 |
          misalignment << 40 | int64_t{tensor.strides != nullptr} << 44 |
          int64_t{tensor.device.device_type & 0xFFFF} << 45);
      for (int axis = 0; axis < tensor.ndim; ++axis) add(tensor.shape[axis]);
      for (int axis = 0; axis < tensor.ndim && tensor.strides; ++axis) add(tensor.strides[axis]);
      if (function.parameters[i].gives_extents == 0) continue;

      const int64_t values = tensor.ndim == 0 ? 1 : tensor.shape[0];
      if (tensor.ndim > 1 || values < 0 || used + values > capacity || tensor.data == nullptr ||
          !on_host(tensor) || tensor.dtype.bits != function.parameters[i].bits ||
          (tensor.ndim == 1 && tensor.strides && tensor.strides[0] != 1))
        return false;
      const int bytes = tensor.dtype.bits / 8;
      for (int64_t at = 0; at < values; ++at) {
        int64_t value = 0;
        std::memcpy(&value, first_element(tensor) + at * bytes, bytes);
        add(value);
      }
    }
    size = used;
    return true;
  }
};

constexpr int slot_bits = 6;

}  // namespace

struct PlanSlot {
  alignas(64) std::atomic<bool> taken;
  Plan plan;
  Key key;
  Arena arena;
};

namespace {

PlanSlot slots[1 << slot_bits];

[[gnu::destructor]] void free_plans() {
  for (PlanSlot& slot : slots) {
    if (slot.plan.tensors == nullptr || slot.taken.exchange(true)) continue;
    slot.arena.clear();
  }
}

}  // namespace

PlanLease::PlanLease(const Request& request) {
  Key key;
  // Threads get different slots for one shape, so that they do not wait for each other.
  std::uint64_t hash = pthread_self();
  if (!key.describe(request, hash)) key.size = 0;
  const size_t home = hash * 0x9E3779B97F4A7C15 >> (64 - slot_bits);
  for (size_t probe = 0; probe < std::size(slots) && slot_ == nullptr; ++probe) {
    PlanSlot& slot = slots[(home + probe) % std::size(slots)];
    if (!slot.taken.exchange(true, std::memory_order_acquire)) slot_ = &slot;
  }
  if (slot_ == nullptr) {
    borrowed_ = false;
    slot_ = static_cast<PlanSlot*>(std::aligned_alloc(alignof(PlanSlot), sizeof(PlanSlot)));
    if (slot_ == nullptr) {
      status_ = fail(OutOfMemory, "out of memory while planning the call");
      return;
    }
    std::memset(static_cast<void*>(slot_), 0, sizeof(PlanSlot));
  }
  plan_ = &slot_->plan;
  const size_t bytes = key.size * sizeof(int64_t);
  if (key.size != 0 && slot_->key.size == key.size &&
      std::memcmp(slot_->key.words, key.words, bytes) == 0)
    return;
  const DefaultFloatEnvironment environment;  // its estimates would raise flags
  slot_->arena.clear();
  status_ = make_plan(request, slot_->arena, slot_->plan);
  slot_->key.size = status_ == Done ? key.size : 0;
  std::memcpy(slot_->key.words, key.words, bytes);
}

PlanLease::~PlanLease() {
  if (borrowed_) {
    slot_->taken.store(false, std::memory_order_release);
  } else if (slot_ != nullptr) {
    slot_->arena.clear();
    std::free(slot_);
  }
}

}  // namespace stride0::runtime
