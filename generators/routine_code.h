// The control flow of a routine, which Halide cannot say. It is written in LLVM's IR around the
// routine's nests, which Halide has made functions of.
#pragma once

#include <string>

#include "graph/ir/routine.h"

namespace llvm {
class Module;
}

namespace stride0 {

std::string nest_symbol(size_t nest);

/// Adds a function that takes a RoutineCall (runtime/abi/routine_call.h). The nests become its
/// own, to be inlined.
void add_routine_code(llvm::Module& module, const Routine& routine, const std::string& symbol);

}  // namespace stride0
