// One module, read from text or bytecode, with the place of every op.
#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

#include "graph/ir/graph.h"

namespace stride0 {

constexpr std::string_view bytecode_magic = "ML\xEFR";
constexpr std::string_view how_to_convert =
    "`python -m stride0.convert FILE > module.mlir` writes its text, with the help of JAX";

class Source {
 public:
  /// Keeps a syntax error for later, since the function that is wanted may not be concerned.
  Source(mlir::MLIRContext& context, std::string_view contents, std::string file, int lines_before);

  [[nodiscard]] const std::string& error() const { return error_; }
  /// Null after an error. It is not verified.
  [[nodiscard]] mlir::ModuleOp module() const { return error_.empty() ? *module_ : nullptr; }
  [[nodiscard]] Location locate(mlir::Operation* op) const;
  /// Of a character in the text that was parsed.
  [[nodiscard]] std::string position(llvm::StringRef text, const char* character) const;
  /// As its location or else its text has it. Empty if neither says more than its number.
  [[nodiscard]] std::string name_of(mlir::BlockArgument argument) const;
  /// Refuses a function that MLIR's verifier does.
  void verify(mlir::Operation* function) const;

 private:
  void parse_text(mlir::MLIRContext& context, std::string text);
  void parse_bytecode(mlir::MLIRContext& context, std::string_view contents);
  /// A `loc(...)` in the module is the op's origin; messages need its own position too.
  void place(mlir::Operation* op, unsigned line, unsigned column);
  [[nodiscard]] std::string position(mlir::Location location) const;

  std::string file_;
  int lines_before_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  llvm::DenseMap<mlir::Operation*, mlir::LocationAttr> written_locations_;
  llvm::DenseMap<mlir::Value, std::string> written_names_;  // of functions' arguments
  std::string error_;
};

}  // namespace stride0
