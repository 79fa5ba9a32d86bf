// Halide's optimised LLVM bitcode to machine code, through the LLVM that we link. Halide could do
// this itself, but not with stack probes, and a large frame without them can jump a guard page.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace stride0 {

struct Routine;

/// The function that the runtime calls. That of a routine is added to the bitcode.
struct KernelEntry {
  std::string symbol;
  const Routine* routine = nullptr;
  bool has_transfers = true;  // unless it is a routine
};

/// The bytes of an ELF object file, for the processor that the bitcode names. Its functions probe
/// the stack and start on cache lines.
std::string object_code(std::string_view bitcode, const KernelEntry& kernel);

/// The same code as text.
std::string assembly_code(std::string_view bitcode, const KernelEntry& kernel);

/// An object file with one function, which stores the texts' addresses where its argument points.
std::string object_with_texts(const std::string& function, std::span<const std::string> texts,
                              bool arm);

}  // namespace stride0
