// StableHLO, MHLO, CHLO and Shardy on real MLIR. The dialects declare no op classes: a printed form
// is parsed into the generic one, and the translator verifies each op as it reads it.
#pragma once

#include <string_view>

namespace mlir {
class MLIRContext;
class OpAsmParser;
struct OperationState;
}  // namespace mlir
namespace llvm {
class ParseResult;
}

namespace stride0 {

constexpr const char* hlo_prefixes[] = {"stablehlo", "mhlo", "chlo", "sdy"};

/// Also loads the upstream dialects that we accept, and the old spelling `func @f`.
void load_dialects(mlir::MLIRContext& context);

/// One grammar for the printed forms of all ops in scope. Inline attributes keep their printed
/// names, such as `dims`.
llvm::ParseResult parse_hlo_op(mlir::OpAsmParser& parser, mlir::OperationState& state);

}  // namespace stride0
