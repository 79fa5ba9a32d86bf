// One module, parsed and verified, with the place of every op.
#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

#include "graph/graph.h"

namespace stride0 {

class Source {
 public:
  /// Keeps a syntax error for later, since another module of the file may be the one wanted.
  Source(mlir::MLIRContext& context, std::string_view text, std::string file, int lines_before);

  [[nodiscard]] const std::string& error() const { return error_; }
  /// Null after an error.
  [[nodiscard]] mlir::ModuleOp module() const { return error_.empty() ? *module_ : nullptr; }
  [[nodiscard]] Location locate(mlir::Operation* op) const;

 private:
  void parse(mlir::MLIRContext& context, std::string_view text);
  [[nodiscard]] std::string position(mlir::Location location) const;

  std::string file_;
  int lines_before_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  llvm::DenseMap<mlir::Operation*, mlir::LocationAttr> written_locations_;
  std::string error_;
};

/// Whether an op of StableHLO, MHLO, CHLO or Shardy is in scope. Defined beside their translation.
bool is_supported_hlo(llvm::StringRef name_without_dialect);

constexpr std::string_view unsupported_op =
    "this op is not supported; stride0 compiles elementwise ops, broadcasts, data movement and "
    "reductions";

}  // namespace stride0
