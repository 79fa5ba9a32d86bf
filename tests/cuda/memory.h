// Allocations and pools. Device addresses are never mapped on the host, and never used twice.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <span>

namespace stride0::stand_in {

constexpr int device_count = 2;
/// One is like an H100, and one as old as we allow.
constexpr struct {
  int capability;
  uint32_t most_shared_bytes;
  bool has_pools;
} devices[device_count] = {{90, 227 << 10, true}, {70, 96 << 10, false}};
constexpr uint64_t device_bytes = uint64_t{8} << 30;

void fill_with_garbage(std::span<char> bytes);

struct Pool {
  int device = 0;
  uint64_t release_threshold = 0;
  uint64_t used = 0;
  uint64_t reserved = 0;
};

struct Allocation {
  /// Host memory is pinned or managed. Every device reaches it, at the host's own address.
  enum class Kind : uint8_t { Device, Host, Pooled, Graph };

  Kind kind;
  int device;
  uint64_t bytes;
  Pool* pool = nullptr;
  /// The program has asked to free it, though a stream may not have come that far.
  bool is_released = false;
  /// Null while it does not exist in stream order.
  std::unique_ptr<char, decltype(&std::free)> contents{nullptr, std::free};
};

/// Memory that a kernel may touch, and its address there.
struct Region {
  uint64_t address;
  std::span<char> contents;
};

class Memory {
 public:
  /// `reserve` and `release` happen when the program asks, `create` and `destroy` in stream order.
  uint64_t reserve(Allocation allocation);
  void create(uint64_t address);
  void release(uint64_t address);
  void destroy(uint64_t address);

  /// The one that starts at `address`, and has not been released.
  Allocation& allocation(uint64_t address);
  /// Device or host memory that exists at once.
  uint64_t allocate(Allocation::Kind kind, int device, uint64_t bytes);

  /// The allocation around `address`, if a kernel on `device` may touch it now.
  Region region_at(uint64_t address, int device);
  /// Fails unless a copy may name this range. Pageable memory is taken on trust.
  void check_range(uint64_t address, uint64_t bytes);
  char* contents_for_copy(uint64_t address);

  Pool& add_pool(uint64_t handle, int device) { return pools_[handle] = {device}; }
  Pool& pool(uint64_t handle);
  /// Pools give back what exceeds their thresholds.
  void trim_pools();
  /// Frees what belongs to the device's context, which pools do not.
  void reset(int device);
  [[nodiscard]] uint64_t free_bytes(int device) const { return device_bytes - taken_[device]; }

 private:
  using Allocations = std::map<uint64_t, Allocation>;
  static constexpr uint64_t first_device_address = uint64_t{1} << 52;

  Allocations::iterator around(uint64_t address);
  void take(int device, uint64_t bytes);

  Allocations allocations_;
  std::map<uint64_t, Pool> pools_;
  std::array<uint64_t, device_count> taken_{};
  uint64_t next_address_ = first_device_address;
};

}  // namespace stride0::stand_in
