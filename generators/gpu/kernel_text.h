// From the statements of a GPU kernel to the text that its driver compiles.
#pragma once

#include <array>
#include <string>

namespace Halide::Internal {  // NOLINT(readability-identifier-naming)
struct Stmt;
}  // namespace Halide::Internal

namespace llvm {
class Module;
}  // namespace llvm

namespace stride0 {

class GridCode;

/// `body` is what `code` has written.
std::string opencl_text(const GridCode& code, const Halide::Internal::Stmt& body);

/// Halide's own CUDA back end assumes fast math and operands that never overlap, and its LLVM
/// miscompiles vectors of bytes. So we translate the statements ourselves.
/// It gives the PTX for any GPU, and then that for newer ones.
std::array<std::string, 2> ptx_texts(const GridCode& code, const Halide::Internal::Stmt& body);
/// The first half of that: adds the kernel to an empty module.
void translate_to_nvvm(const GridCode& code, const Halide::Internal::Stmt& body,
                       llvm::Module& module);

}  // namespace stride0
