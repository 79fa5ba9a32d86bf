// MLIR's reader of bytecode, taught the encodings that StableHLO's, MHLO's and CHLO's classes use.
#pragma once

#include <mlir/IR/Block.h>

namespace stride0 {

/// Gives the ops and attributes that the same module in generic text would. Reports a failure as a
/// diagnostic. A context serves for one file.
mlir::LogicalResult read_bytecode(llvm::StringRef contents, mlir::MLIRContext& context,
                                  mlir::Block& block);

}  // namespace stride0
