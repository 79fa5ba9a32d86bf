#include "tests/cuda/memory.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "tests/cuda/failure.h"

namespace stride0::stand_in {
namespace {

using Kind = Allocation::Kind;

constexpr uint64_t alignment = 256;
/// An access that misses one allocation should not hit the next.
constexpr uint64_t gap_bytes = (16 << 20) + alignment;

uint64_t aligned(uint64_t bytes) { return (bytes + alignment - 1) / alignment * alignment; }

void give_contents(Allocation& allocation) {
  const uint64_t bytes = aligned(allocation.bytes);
  allocation.contents.reset(static_cast<char*>(std::aligned_alloc(alignment, bytes)));
  require(allocation.contents != nullptr, OutOfMemory);
  fill_with_garbage({allocation.contents.get(), bytes});
}

}  // namespace

void fill_with_garbage(std::span<char> bytes) {
  uint64_t word = 0;
  for (size_t i = 0; i + sizeof word <= bytes.size(); i += sizeof word) {
    word += 0x9e3779b97f4a7c15;
    std::memcpy(&bytes[i], &word, sizeof word);
  }
  std::ranges::fill(bytes.last(bytes.size() % sizeof word), 0x7b);
}

void Memory::take(int device, uint64_t bytes) {
  require(bytes <= free_bytes(device), OutOfMemory);
  taken_[device] += bytes;
}

uint64_t Memory::reserve(Allocation allocation) {
  require(allocation.bytes > 0, InvalidValue, "an allocation of no bytes");
  require(allocation.bytes <= device_bytes, OutOfMemory);
  if (allocation.kind == Kind::Device) take(allocation.device, allocation.bytes);
  if (allocation.kind == Kind::Pooled) {
    Pool& pool = *allocation.pool;
    const uint64_t reserved = std::max(pool.reserved, pool.used + allocation.bytes);
    take(pool.device, reserved - pool.reserved);
    pool.reserved = reserved;
    pool.used += allocation.bytes;
  }
  uint64_t address = next_address_;
  next_address_ += aligned(allocation.bytes) + gap_bytes;
  if (allocation.kind == Kind::Host) {
    give_contents(allocation);
    address = std::bit_cast<uint64_t>(allocation.contents.get());
  }
  allocations_.emplace(address, std::move(allocation));
  return address;
}

void Memory::create(uint64_t address) {
  const auto found = allocations_.find(address);
  require(found != allocations_.end(), IllegalAddress, "memory was freed before it was allocated");
  require(found->second.contents == nullptr, InvalidValue, "a graph's memory was never freed");
  give_contents(found->second);
}

uint64_t Memory::allocate(Kind kind, int device, uint64_t bytes) {
  const uint64_t address = reserve({kind, device, bytes});
  if (kind == Kind::Device) create(address);
  return address;
}

Allocation& Memory::allocation(uint64_t address) {
  const auto found = allocations_.find(address);
  require(found != allocations_.end() && !found->second.is_released, InvalidValue,
          "freeing what is not allocated");
  return found->second;
}

void Memory::release(uint64_t address) {
  Allocation& released = allocation(address);
  released.is_released = true;
  if (released.kind == Kind::Device) taken_[released.device] -= released.bytes;
  if (released.kind == Kind::Pooled) released.pool->used -= released.bytes;
}

void Memory::destroy(uint64_t address) {
  const auto found = allocations_.find(address);
  if (found == allocations_.end()) return;
  // A graph's memory comes back at the same address in each launch.
  if (found->second.kind == Kind::Graph)
    found->second.contents.reset();
  else
    allocations_.erase(found);
}

Memory::Allocations::iterator Memory::around(uint64_t address) {
  auto found = allocations_.upper_bound(address);
  if (found == allocations_.begin()) return allocations_.end();
  --found;
  return address - found->first < found->second.bytes ? found : allocations_.end();
}

Region Memory::region_at(uint64_t address, int device) {
  const auto found = around(address);
  if (found == allocations_.end())
    fail(IllegalAddress, address < first_device_address
                             ? "an access to pageable host memory"
                             : "an access out of bounds, or to freed memory");
  const Allocation& allocation = found->second;
  require(allocation.contents != nullptr, IllegalAddress,
          "an access to memory that does not exist at this point of the stream");
  require(allocation.kind == Kind::Host || allocation.device == device, IllegalAddress,
          "an access to another device's memory");
  return {found->first, {allocation.contents.get(), allocation.bytes}};
}

void Memory::check_range(uint64_t address, uint64_t bytes) {
  const auto found = around(address);
  require(found == allocations_.end() ? address != 0 && address < first_device_address
                                      : bytes <= found->first + found->second.bytes - address,
          InvalidValue, "a copy out of bounds, or of freed memory");
}

char* Memory::contents_for_copy(uint64_t address) {
  if (address < first_device_address) return std::bit_cast<char*>(address);
  const auto found = around(address);
  const Region region = region_at(address, found == allocations_.end() ? 0 : found->second.device);
  return &region.contents[address - region.address];
}

Pool& Memory::pool(uint64_t handle) {
  require(pools_.contains(handle), InvalidValue, "no such pool");
  return pools_[handle];
}

void Memory::trim_pools() {
  for (auto& [handle, pool] : pools_) {
    const uint64_t kept = std::clamp(pool.release_threshold, pool.used, pool.reserved);
    taken_[pool.device] -= pool.reserved - kept;
    pool.reserved = kept;
  }
}

void Memory::reset(int device) {
  std::erase_if(allocations_, [&](const auto& entry) {
    const Allocation& allocation = entry.second;
    if (allocation.device != device) return false;
    if (allocation.kind == Kind::Pooled) return allocation.is_released;
    if (!allocation.is_released) release(entry.first);
    return true;
  });
}

}  // namespace stride0::stand_in
