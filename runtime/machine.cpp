#include "runtime/machine.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "runtime/integers.h"

namespace stride0::runtime {
namespace {

/// Without stdio, which would allocate.
template <size_t Size>
const char* read_text(const char* path, char (&text)[Size]) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  const ssize_t size = file < 0 ? 0 : read(file, text, Size - 1);
  if (file >= 0) close(file);
  text[std::max<ssize_t>(size, 0)] = '\0';
  return text;
}

int threads_of_affinity() {
  cpu_set_t mask;
  return sched_getaffinity(0, sizeof mask, &mask) == 0
             ? CPU_COUNT(&mask)
             : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

int threads_of_quota() {
  std::int64_t threads = INT32_MAX;
  const auto limit = [&](std::int64_t quota, std::int64_t period) {
    if (quota > 0 && period > 0) threads = std::min(threads, divide_up(quota, period));
  };
  char text[64];
  const std::int64_t old_quota =
      std::strtoll(read_text("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", text), nullptr, 10);
  limit(old_quota,
        std::strtoll(read_text("/sys/fs/cgroup/cpu/cpu.cfs_period_us", text), nullptr, 10));

  // Any ancestor of the process's own group may hold the quota.
  char groups[1024];
  read_text("/proc/self/cgroup", groups);
  char* group = std::strstr(groups, "0::");
  group = group != nullptr ? group + 3 : groups + std::strlen(groups);
  for (char* end = group + std::strcspn(group, "\n"); end != nullptr;
       end = std::strrchr(group, '/')) {
    *end = '\0';
    char path[sizeof groups + 32];
    std::snprintf(path, sizeof path, "/sys/fs/cgroup%s/cpu.max", group);
    char* rest = nullptr;
    const std::int64_t quota = std::strtoll(read_text(path, text), &rest, 10);
    limit(quota, std::strtoll(rest, nullptr, 10));
  }
  return static_cast<int>(std::max<std::int64_t>(threads, 1));
}

CpuLevel cpu_level() {
#ifdef __x86_64__
  unsigned a = 0, b = 0, c = 0, d = 0;
  constexpr unsigned avx = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C;
  if (!__get_cpuid(1, &a, &b, &c, &d) || (c & avx) != avx) return Baseline;
  unsigned saved_state = 0;
  asm volatile("xgetbv" : "=a"(saved_state), "=d"(d) : "c"(0));
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2) || (saved_state & 6) != 6)
    return Baseline;
  constexpr unsigned avx512 =
      bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL;
  return (b & avx512) == avx512 && (saved_state & 0xE0) == 0xE0 ? Avx512 : Avx2;
#else
  return Baseline;
#endif
}

std::int64_t cache_size(const char* path, std::int64_t least, std::int64_t most) {
  char text[32];
  return std::clamp<std::int64_t>(std::strtoll(read_text(path, text), nullptr, 10) << 10, least,
                                  most);
}

std::pair<int, int> family_and_model() {
#ifdef __x86_64__
  unsigned a = 0, b = 0, c = 0, d = 0;
  __get_cpuid(1, &a, &b, &c, &d);
  return {(a >> 8 & 0xF) + (a >> 20 & 0xFF), (a >> 4 & 0xF) | (a >> 12 & 0xF0)};
#else
  char text[32];
  const auto id = std::strtoull(
      read_text("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1", text), nullptr, 16);
  return {id >> 24 & 0xFF, id >> 4 & 0xFFF};
#endif
}

Machine found;
pthread_once_t once = PTHREAD_ONCE_INIT;

}  // namespace

Machine machine() {
  pthread_once(&once, [] {
    const int quota = threads_of_quota();
    const auto [family, model] = family_and_model();
    found = {cpu_level(), std::min(threads_of_affinity(), quota),
             // A huge cache is shared with other tenants.
             cache_size("/sys/devices/system/cpu/cpu0/cache/index3/size", 8 << 20, 32 << 20),
             family, model, quota,
             cache_size("/sys/devices/system/cpu/cpu0/cache/index2/size", 512 << 10, 2 << 20)};
  });
  return found;
}

const stride0_processor& processor_for(const stride0_function& function) {
  const Machine own = machine();
  for (const stride0_processor& known : std::span(function.processors, function.processor_count))
    if (known.family == own.family && (known.model < 0 || known.model == own.model)) return known;
  return any_processor;
}

void assume_machine(const Machine& other) {
  machine();  // or a first look at the real one would undo this
  found = other;
}

}  // namespace stride0::runtime
