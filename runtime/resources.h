// This copy of the runtime's own threads and scratch memory, as a call uses them.
#pragma once

#include "runtime/abi/tables.h"

namespace stride0::runtime {

extern const stride0_resources own_resources;

/// Memory from the heap, for the length of one call.
class ScratchLease {
 public:
  explicit ScratchLease(int64_t bytes, const stride0_resources& resources = own_resources)
      : resources_(resources) {
    if (bytes != 0) memory_ = resources.take_scratch(bytes, &ticket_);
  }
  ~ScratchLease() { resources_.return_scratch(memory_, ticket_); }
  ScratchLease(const ScratchLease&) = delete;
  ScratchLease& operator=(const ScratchLease&) = delete;

  /// Aligned to 256 bytes. Null if memory has run out, or none was asked for.
  [[nodiscard]] char* memory() const { return memory_; }

 private:
  const stride0_resources& resources_;
  char* memory_ = nullptr;
  void* ticket_ = nullptr;
};

}  // namespace stride0::runtime
