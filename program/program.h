// A function ready for code generation: a shape program for the host, and the kernels it launches.
#pragma once

#include "graph/ir/graph.h"
#include "graph/ir/kernel.h"
#include "program/fusion/fusion_knobs.h"
#include "runtime/abi/opcode.h"
#include "runtime/abi/stage.h"

namespace stride0 {

/// The index of the instruction that defines it.
using Register = int;
constexpr Register always = -1;

struct Instruction {
  runtime::Opcode opcode;
  Register guard;
  std::vector<int64_t> operands;
  int64_t attribute;

  friend auto operator<=>(const Instruction&, const Instruction&) = default;
};

struct Program {
  Signature signature;
  std::string id;  // as in stride0_function
  Location location;
  FusionKnobs knobs;
  const stride0_device* device = nullptr;  // that its calls are planned for; null: the CPU
  std::vector<bool> gives_extents;         // for each argument
  std::vector<Instruction> instructions;
  std::vector<runtime::Stage> stages;
  std::vector<std::vector<SourceLine>> stage_lines;  // what each stage computes
  std::vector<stride0_processor> processors;
  std::vector<std::string> messages;
  std::string constants;
  std::vector<Kernel> kernels;  // the runtime's copies come first

  [[nodiscard]] bool has(runtime::StageKind kind) const;
  /// Whether the time of a call depends on its data.
  [[nodiscard]] bool has_loops() const;
};

/// Refuses a graph whose checks fail for every call.
Program lower(const Graph& graph, FusionKnobs knobs = {});

/// Its signature, and the kernel of each stage. A function's id is a hash of this, without knobs,
/// so the rules of kernel_key.h hold.
std::string program_key(const Program& program);

}  // namespace stride0
