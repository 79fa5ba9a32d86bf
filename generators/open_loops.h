// Loops without a count, which Halide lacks.
#pragma once

namespace llvm {
class Module;
}

namespace stride0 {

/// Gives each loop that calls again_function (lowering/emit/statements.h) that call's condition.
/// False if there is none.
bool open_loops(llvm::Module& module);

}  // namespace stride0
