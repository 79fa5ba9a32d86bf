#include "runtime/plan/plan_cache.h"

#include <atomic>
#include <bit>
#include <cstring>
#include <new>
#include <numeric>

#include "runtime/integers.h"
#include "runtime/machine.h"
#include "runtime/shapes/tensors.h"
#include "runtime/workspace.h"

namespace stride0::runtime {

struct PlanSlot {
  alignas(64) std::atomic<bool> taken;
  std::atomic<std::uint64_t> last_use;  // in misses
  bool outside_table;
  List key;  // empty: the plan is not to be found again
  Plan plan;
  Whereabouts whereabouts;
  Arena arena;
  alignas(16) char memory[8 << 10];  // enough for a plan of one ordinary stage
};

namespace {

/// A plan lies in one of this many slots after the one that its hash picks.
constexpr size_t neighbourhood = 16;
constexpr int64_t most_keyed_values = 512;

PlanSlot slots[most_retained_plans];
/// Part of each slot's hash, apart from the slots so that a search reads little. 0: unused.
std::atomic<std::uint32_t> tags[most_retained_plans];
std::atomic<std::uint64_t> misses;
std::atomic<size_t> heap_bytes;

template <typename Add>
bool describe_values(const DLTensor& tensor, const stride0_parameter& type, Add& add) {
  const int64_t count = tensor.ndim == 0 ? 1 : tensor.shape[0];
  if (tensor.ndim > 1 || count < 0 || count > most_keyed_values || tensor.data == nullptr ||
      !on_host(tensor) || tensor.dtype.bits != type.bits ||
      (tensor.ndim == 1 && tensor.strides && tensor.strides[0] != 1))
    return false;
  const int bytes = bytes_for_bits(tensor.dtype.bits);
  for (int64_t at = 0; at < count; ++at) {
    int64_t value = 0;
    std::memcpy(&value, first_element(tensor) + at * bytes, bytes);
    add(value);
  }
  return true;
}

/// Gives `add` the key: everything that a plan depends on. False if it is too odd to remember.
template <typename Add>
bool describe(const Request& request, Add add) {
  const stride0_function& function = *request.function;
  add(reinterpret_cast<intptr_t>(&function));
  add(function.serial << 24 | request.threads << 8 | int(request.goal) << 2 |
      int(request.needs_the_host) << 1 | int(request.placements != nullptr));
  const int count = function.arguments + (request.goal == Goal::Launch ? function.results : 0);
  for (int i = 0; i < count; ++i) {
    const DLTensor& tensor = *request.tensors[i];
    // GPU variants depend on alignment.
    const auto misalignment =
        function.device ? reinterpret_cast<intptr_t>(first_element(tensor)) & 15 : 0;
    add(int64_t{std::bit_cast<uint32_t>(tensor.dtype)} | int64_t{tensor.ndim} << 32 |
        misalignment << 40 | int64_t{tensor.strides != nullptr} << 44 |
        int64_t{tensor.device.device_type & 0xFFFF} << 45);
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      add(tensor.shape[axis]);
      if (tensor.strides != nullptr) add(tensor.strides[axis]);
    }
    if (request.placements != nullptr) {
      add(request.placements[i].anchor);
      add(request.placements[i].distance);
    }
    if (function.parameters[i].gives_extents != 0 &&
        !describe_values(tensor, function.parameters[i], add))
      return false;
  }
  return true;
}

struct Digest {
  // Threads get different slots for one shape, so that they do not wait for each other.
  std::uint64_t hash = thread_hash();
  size_t words = 0;  // of the key; 0 if there is none
  static constexpr size_t room = 64;
  int64_t short_key[room];  // the key, if it fits

  explicit Digest(const Request& request) {
    constexpr std::uint64_t odd = 0xD6E8FEB86659FD93;
    std::uint64_t sum = hash;
    size_t count = 0;
    const bool described = describe(request, [&](int64_t word) {
      sum = std::rotl(sum, 23) + word * odd;
      short_key[count++ % room] = word;
    });
    hash = (sum ^ sum >> 32) * odd;
    if (described) words = count;
  }
  [[nodiscard]] size_t slot(size_t probe) const {
    return ((hash >> 48) + probe) % std::size(slots);
  }
  [[nodiscard]] std::uint32_t tag() const { return static_cast<std::uint32_t>(hash >> 16) | 1; }
};

bool try_take(PlanSlot& slot) { return !slot.taken.exchange(true, std::memory_order_acquire); }
void give_back(PlanSlot& slot) { slot.taken.store(false, std::memory_order_release); }

bool has_key(const PlanSlot& slot, const Request& request, const Digest& digest) {
  if (slot.key.size() != digest.words) return false;
  if (digest.words <= Digest::room)
    return std::equal(slot.key.begin(), slot.key.end(), digest.short_key);
  const int64_t* next = slot.key.data();
  int64_t difference = 0;
  describe(request, [&](int64_t word) { difference |= word ^ *next++; });
  return difference == 0;
}

PlanSlot* find(const Request& request, const Digest& digest) {
  for (size_t probe = 0; probe < neighbourhood && digest.words != 0; ++probe) {
    const size_t at = digest.slot(probe);
    if (tags[at].load(std::memory_order_relaxed) != digest.tag() || !try_take(slots[at])) continue;
    if (has_key(slots[at], request, digest)) return &slots[at];
    give_back(slots[at]);
  }
  return nullptr;
}

void forget(PlanSlot& slot) {
  if (!slot.outside_table) tags[&slot - slots].store(0, std::memory_order_relaxed);
  heap_bytes -= slot.arena.heap_bytes();
  slot.arena.clear(slot.memory);
  slot.key = {};
}

/// An unused slot, or the one that has waited longest. Null if another call has just taken it.
PlanSlot* take_stalest(const Digest& digest) {
  PlanSlot* stalest = &slots[digest.slot(0)];
  for (size_t probe = 0; probe < neighbourhood; ++probe) {
    PlanSlot& slot = slots[digest.slot(probe)];
    if (tags[digest.slot(probe)] == 0 && try_take(slot)) return &slot;
    if (stalest->taken || (!slot.taken && slot.last_use < stalest->last_use)) stalest = &slot;
  }
  return try_take(*stalest) ? stalest : nullptr;
}

PlanSlot* allocate_slot() {
  void* const memory = std::aligned_alloc(alignof(PlanSlot), sizeof(PlanSlot));
  return memory == nullptr ? nullptr : new (memory) PlanSlot{.outside_table = true};
}

/// Forgets plans that use the heap and were last used before `miss`, until `bytes` are left.
void trim_to(size_t bytes, std::uint64_t miss) {
  for (size_t at = 0; at < std::size(slots) && heap_bytes > bytes; ++at) {
    if (tags[at] == 0 || slots[at].last_use >= miss || !try_take(slots[at])) continue;
    if (slots[at].arena.heap_bytes() != 0) forget(slots[at]);
    give_back(slots[at]);
  }
}

[[gnu::destructor]] void free_plans() { trim_to(0, UINT64_MAX); }

template <typename T>
T* allocate(Arena& arena, size_t count) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer
  return static_cast<T*>(arena.allocate(count * sizeof(T)));
}

Status plan_into(PlanSlot& slot, const Request& request) {
  const DefaultFloatEnvironment environment;  // its estimates would raise flags
  const BlockLease block;
  Arena temporary;
  temporary.clear(block.memory());
  const Status status = make_plan(request, slot.arena, temporary, slot.plan);
  temporary.clear();
  return status;
}

Status fill(PlanSlot& slot, const Request& request, const Digest& digest) {
  const size_t count = request.function->arguments + request.function->results;
  auto* const key = allocate<int64_t>(slot.arena, digest.words);
  const auto& [addresses, order, placements] =
      slot.whereabouts = {allocate<char*>(slot.arena, count), allocate<int>(slot.arena, count),
                          allocate<Placement>(slot.arena, count)};
  if (key == nullptr || addresses == nullptr || order == nullptr || placements == nullptr)
    return fail(OutOfMemory, "out of memory while planning the call");
  std::iota(order, order + count, 0);

  Status status = plan_into(slot, request);
  if (status == Done && request.goal == Goal::Launch && request.function->load_code != nullptr)
    status = static_cast<Status>(request.function->load_code(request.function, &slot.plan));
  if (status != Done || digest.words == 0 || slot.outside_table) return status;
  describe(request, [next = key](int64_t word) mutable { *next++ = word; });
  slot.key = {key, digest.words};
  tags[&slot - slots].store(digest.tag(), std::memory_order_relaxed);
  return Done;
}

[[gnu::noinline]] PlanSlot* make(const Request& request, const Digest& digest, Status& status) {
  const std::uint64_t miss = ++misses;
  PlanSlot* slot = take_stalest(digest);
  if (slot == nullptr) slot = allocate_slot();
  if (slot == nullptr) {
    status = fail(OutOfMemory, "out of memory while planning the call");
    return nullptr;
  }
  forget(*slot);
  status = fill(*slot, request, digest);
  heap_bytes += slot->arena.heap_bytes();
  if (slot->arena.heap_bytes() > most_retained_plan_bytes) slot->key = {};
  // Older plans go first.
  for (std::uint64_t age = most_retained_plans; age > 0 && !slot->key.empty(); age /= 2)
    trim_to(most_retained_plan_bytes, miss + 1 - std::min(age, miss));
  if (heap_bytes > most_retained_plan_bytes) slot->key = {};
  return slot;
}

}  // namespace

PlanLease::PlanLease(const Request& request) {
  const Digest digest(request);
  slot_ = find(request, digest);
  if (slot_ == nullptr) slot_ = make(request, digest, status_);
  if (slot_ == nullptr) return;
  slot_->last_use.store(misses.load(std::memory_order_relaxed), std::memory_order_relaxed);
  plan_ = &slot_->plan;
  whereabouts_ = &slot_->whereabouts;
}

PlanLease::~PlanLease() {
  if (slot_ == nullptr) return;
  if (slot_->key.empty()) forget(*slot_);
  if (slot_->outside_table) {
    std::free(slot_);
  } else {
    give_back(*slot_);
  }
}

}  // namespace stride0::runtime
