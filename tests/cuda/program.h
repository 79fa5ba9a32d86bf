// PTX in the form that is interpreted, and the state of one thread.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace stride0::stand_in {

using Dimensions = std::array<uint32_t, 3>;

constexpr uint32_t warp_size = 32;
constexpr uint32_t max_parameter_bytes = 4096;
constexpr uint32_t default_shared_limit = 48 << 10;

/// Where the state spaces lie among generic addresses.
constexpr uint64_t window_bytes = uint64_t{1} << 32;
constexpr uint64_t shared_window = uint64_t{1} << 60;
constexpr uint64_t local_window = shared_window + window_bytes;
constexpr uint64_t parameter_window = local_window + window_bytes;

/// The registers that every thread has. A module's own follow them.
enum FixedRegister : uint8_t {
  Zero,
  Discarded,
  Carry,
  Lane,
  DynamicShared,
  DynamicSharedSize,
  ThreadIndex,
  BlockSize = ThreadIndex + 3,
  BlockIndex = BlockSize + 3,
  GridSize = BlockIndex + 3,
  FixedRegisters = GridSize + 3,
};

/// A register plus a constant, which also covers immediates, symbols and addresses.
struct Operand {
  uint32_t slot = Zero;
  uint64_t constant = 0;
};

enum class Space : uint8_t { Generic, Global, Shared, Local, Parameter };

struct Thread;
struct Instruction;
using Handler = void (*)(Thread&, const Instruction&);

struct Instruction {
  Handler run = nullptr;
  uint32_t guard = Zero;
  bool runs_if = false;
  bool flushes_subnormals = false;
  bool saturates = false;
  Space space = Space::Generic;
  uint8_t weight = 1;  // about how many instructions ptxas makes of it
  std::array<Operand, 7> operands;
  /// What `run` calls, where it only adapts another handler.
  Handler inner = nullptr;
  /// A vector's length, a rounding mode or the like, as the handler defines.
  int detail = 0;
  int line = 0;
};

struct Kernel {
  struct Parameter {
    uint32_t offset;
    uint32_t bytes;
  };
  std::string name;
  size_t entry = 0;
  std::vector<Parameter> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t shared_bytes = 0;
  uint32_t max_threads = 1024;
};

/// Functions cannot recurse, so each has registers and local memory at a fixed place.
struct Module {
  std::vector<Instruction> code;
  std::map<std::string, Kernel> kernels;
  uint32_t registers = FixedRegisters;
  uint32_t local_bytes = 0;
  int capability = 0;  // the least, as 70 for 7.0
  std::string text;
};

/// Puts a table into device memory, and gives its address.
using PlaceTable = std::function<uint64_t(std::span<const char>)>;

/// Fails with InvalidPtx on anything that it does not know.
Module parse(std::string_view ptx, const PlaceTable& place_table);

class BlockMemory;

struct Thread {
  enum class Wait : uint8_t { Nothing, Barrier, WarpBarrier, Shuffle, Exited };

  uint64_t* registers = nullptr;
  const Instruction* next = nullptr;
  Wait wait = Wait::Nothing;
  uint16_t index = 0;
  uint64_t instructions = 0;
  std::span<char> local;
  BlockMemory* memory = nullptr;

  template <typename T>
  [[nodiscard]] T read(const Operand& operand) const {
    const uint64_t bits = registers[operand.slot] + operand.constant;
    T value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }

  /// Extends an integer by its own signedness, since a register may be wider than the type.
  template <typename T>
  void write(const Operand& operand, T value) {
    uint64_t bits = 0;
    if constexpr (std::is_integral_v<T>)
      bits = static_cast<uint64_t>(+value);
    else
      std::memcpy(&bits, &value, sizeof value);
    registers[operand.slot] = bits;
  }
};

}  // namespace stride0::stand_in
