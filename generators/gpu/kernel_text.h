// From the statements of a GPU kernel to the text that its driver compiles.
#pragma once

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
std::string ptx_text(const GridCode& code, const Halide::Internal::Stmt& body);
/// The first half of that: adds the kernel to an empty module.
void translate_to_nvvm(const GridCode& code, const Halide::Internal::Stmt& body,
                       llvm::Module& module);

}  // namespace stride0
