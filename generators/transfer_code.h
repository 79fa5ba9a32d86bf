// Makes a kernel's loops run transfers (runtime/abi/transfers.h). Halide has no non-temporal store,
// so this works on its optimised LLVM code.
#pragma once

namespace llvm {
class Function;
}  // namespace llvm

namespace stride0 {

void add_transfer_code(llvm::Function& kernel);

}  // namespace stride0
