// Finds every unsupported op that a function reaches, so that one refusal can list them all.
#pragma once

#include "importer/mlir/source.h"
#include "importer/text/outline.h"

namespace stride0 {

/// Returns the function and all that it calls, directly or not.
std::vector<mlir::Operation*> refuse_unsupported_ops(const Source& source,
                                                     mlir::Operation* function);

/// The same for `text` that `source` could not parse.
void refuse_unsupported_ops(mlir::MLIRContext& context, const Source& source, llvm::StringRef text,
                            const Outline& outline, const std::vector<Outline::Reached>& reached);

}  // namespace stride0
