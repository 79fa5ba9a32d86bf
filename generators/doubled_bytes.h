// LLVM 22's back end for AVX-512 never ends on a shuffle of 64 bytes that is then added to itself.
#pragma once

namespace llvm {
class Module;
}

namespace stride0 {

/// Doubles long vectors of bytes by a shift of their pairs and a mask instead.
void rewrite_doubled_bytes(llvm::Module& module);

}  // namespace stride0
