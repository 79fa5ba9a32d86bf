// Halide cannot call LLVM's intrinsics on vectors. Kernels call stand-ins (schedules/passes.h),
// which are replaced here.
#pragma once

namespace llvm {
class Module;
}  // namespace llvm

namespace stride0 {

/// False if there are none.
bool replace_vector_calls(llvm::Module& module);

}  // namespace stride0
