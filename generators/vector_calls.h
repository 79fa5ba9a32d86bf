// Halide cannot call LLVM's intrinsics on vectors. Kernels call stand-ins (schedules/passes.h),
// which are replaced here.
#pragma once

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace stride0 {

void replace_vector_calls(llvm::Module& module, llvm::TargetMachine& machine);

}  // namespace stride0
