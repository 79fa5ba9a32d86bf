// What kernels are compiled for.
#pragma once

#include <string>
#include <vector>

#include "runtime/machine.h"

namespace stride0 {

enum class Device : std::uint8_t { Cpu, Cuda, OpenCl };

struct Target {
  std::string name;  // Halide's spelling
  Device device = Device::Cpu;
  bool arm = false;
  runtime::CpuLevel level = runtime::Baseline;
  int vector_bytes = 16;
  bool shuffles_halves = false;  // of a vector, since shuffles between them are slow

  /// `host`, `cuda`, `opencl` or a Halide target string.
  static Target parse(const std::string& text);
  /// Several CPU levels, separated by commas; the best comes first in the result.
  static std::vector<Target> parse_list(const std::string& text);

  [[nodiscard]] bool is_gpu() const { return device != Device::Cpu; }
  /// Whether this machine's processor can run its host code.
  [[nodiscard]] bool runs_here() const;
};

}  // namespace stride0
