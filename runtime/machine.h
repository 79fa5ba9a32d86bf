// What the runtime needs to know about the processor.
#pragma once

#include <cstdint>

#include "runtime/abi/tables.h"

namespace stride0::runtime {

/// A processor runs the code of its own level and of those with smaller numbers.
enum CpuLevel : std::uint8_t { Baseline = 0, Avx2 = 1, Avx512 = 2 };

/// How results are written around the cache. Paced, the kernel's transfers write out one block
/// while it fills the next. In bursts, each block is written out as soon as it is full.
enum class Streaming : std::uint8_t { Automatic = 0, Off = 1, Paced = 2, Bursts = 3 };

struct Machine {
  CpuLevel level;
  int threads;  // allowed by the affinity mask and the container's quota
  std::int64_t cache_bytes;
  // As CPUID has them. On Arm, the implementer and the part.
  int family;
  int model;
  int quota = INT32_MAX;  // the threads that the container's quota alone allows
  std::int64_t core_cache_bytes = 1 << 20;
};

Machine machine();

/// For one that nobody has measured. Paced streaming is at worst 1.6 times slower than the best
/// way.
constexpr stride0_processor any_processor = {
    .stream = Streaming::Paced, .ragged = Streaming::Paced, .threads_from_ns = 3'000};
/// The function's settings for this machine.
const stride0_processor& processor_for(const stride0_function& function);

/// Lets a test plan as another processor would. No call may be running.
void assume_machine(const Machine& other);

/// Gives kernels IEEE's default rounding, subnormals and masked traps, then restores the caller's
/// settings and flags.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
#ifdef __x86_64__
  DefaultFloatEnvironment() : saved_(__builtin_ia32_stmxcsr()) {
    if ((saved_ & ~0x3FU) != 0x1F80) __builtin_ia32_ldmxcsr(0x1F80);
  }
  ~DefaultFloatEnvironment() { __builtin_ia32_ldmxcsr(saved_); }

 private:
  unsigned saved_;
#else
  DefaultFloatEnvironment() {
    asm volatile("mrs %0, fpcr\n mrs %1, fpsr" : "=r"(control_), "=r"(status_));
    if (control_ != 0) asm volatile("msr fpcr, xzr");
  }
  ~DefaultFloatEnvironment() {
    if (control_ != 0) asm volatile("msr fpcr, %0" : : "r"(control_));
    asm volatile("msr fpsr, %0" : : "r"(status_));
  }

 private:
  std::uint64_t control_ = 0;
  std::uint64_t status_ = 0;
#endif
};

}  // namespace stride0::runtime
