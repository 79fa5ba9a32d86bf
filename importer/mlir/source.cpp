#include "importer/mlir/source.h"

#include <llvm/Support/CrashRecoveryContext.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/AsmParser/AsmParserState.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Interfaces/FunctionInterfaces.h>

#include "importer/dialects/bytecode.h"
#include "importer/text/booleans.h"
#include "importer/text/tokens.h"
#include "support/error.h"
#include "support/limits.h"

namespace stride0 {
namespace {

constexpr llvm::StringLiteral buffer_name = "<module>";

/// The first bracket that lies too deep for MLIR's recursive parser, or null.
const char* too_deep(llvm::StringRef text) {
  for (int depth = 0; !text.empty();) {
    const llvm::StringRef token = take_token(text);
    if (opens_bracket(token) && ++depth > limits::nesting) return token.data();
    if (closes_bracket(token) && depth > 0) --depth;
  }
  return nullptr;
}

struct Failure {
  mlir::Location location;
  std::string cause;
};

/// The first error of a step of MLIR's. Some of its parsers crash on input that they have just
/// refused, and its reader of bytecode asks for as much memory as a damaged file says.
std::optional<Failure> attempt(mlir::MLIRContext& context,
                               llvm::function_ref<mlir::LogicalResult()> step) {
  std::optional<Failure> failure;
  const mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic& diagnostic) {
    if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error && !failure)
      failure = {diagnostic.getLocation(), diagnostic.str().substr(0, 1000)};
  });
  bool succeeded = false;
  llvm::CrashRecoveryContext::Enable();
  llvm::CrashRecoveryContext().RunSafely([&] {
    try {
      succeeded = step().succeeded();
    } catch (const std::exception&) {
      succeeded = false;
    }
  });
  llvm::CrashRecoveryContext::Disable();
  if (succeeded || failure) return failure;
  return Failure{mlir::UnknownLoc::get(&context), "this is not valid MLIR"};
}

std::string origin_of(mlir::LocationAttr location) {
  auto file = location ? location.findInstanceOf<mlir::FileLineColRange>() : nullptr;
  if (!file || file.getFilename() == buffer_name) return "";
  return str(file.getFilename().str(), ":", file.getStartLine());
}

}  // namespace

Source::Source(mlir::MLIRContext& context, std::string_view contents, std::string file,
               int lines_before)
    : file_(std::move(file)),
      lines_before_(lines_before),
      module_(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context))) {
  context.printOpOnDiagnostic(false);
  if (contents.starts_with(bytecode_magic))
    parse_bytecode(context, contents);
  else
    parse_text(context, std::string(contents));
}

std::string Source::position(mlir::Location location) const {
  auto place = location->findInstanceOf<mlir::FileLineColLoc>();
  return place ? str(file_, ":", lines_before_ + std::max(place.getLine(), 1U), ":",
                     std::max(place.getColumn(), 1U))
               : str(file_, ":", lines_before_ + 1, ":1");
}

std::string Source::position(llvm::StringRef text, const char* character) const {
  const llvm::StringRef before = text.take_front(character - text.data());
  return str(file_, ":", lines_before_ + before.count('\n') + 1, ":",
             before.size() - before.rfind('\n'));
}

Location Source::locate(mlir::Operation* op) const {
  return {position(op->getLoc()), op->getName().getStringRef().str(),
          origin_of(written_locations_.lookup(op))};
}

std::string Source::name_of(mlir::BlockArgument argument) const {
  if (const auto named = mlir::dyn_cast<mlir::NameLoc>(argument.getLoc()))
    return named.getName().str();
  const std::string written = written_names_.lookup(argument);
  const llvm::StringRef name = llvm::StringRef(written).ltrim('%');
  const llvm::StringRef stem = name.rtrim("0123456789");
  return stem.empty() || stem == "arg" ? "" : name.str();
}

void Source::place(mlir::Operation* op, unsigned line, unsigned column) {
  written_locations_[op] = op->getLoc();
  op->setLoc(mlir::FileLineColLoc::get(op->getContext(), buffer_name, line, column));
}

void Source::verify(mlir::Operation* function) const {
  if (const auto failure = attempt(*function->getContext(), [&] { return mlir::verify(function); }))
    refuse(position(failure->location), ": ", failure->cause);
}

void Source::parse_text(mlir::MLIRContext& context, std::string text) {
  if (const char* const bracket = too_deep(text)) {
    error_ =
        str(position(text, bracket), ": brackets nest deeper than the limit of ", limits::nesting);
    return;
  }
  pack_booleans(text);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text, buffer_name), {});
  mlir::AsmParserState state;
  if (const auto failure = attempt(context, [&] {
        return mlir::parseAsmSourceFile(sources, module_->getBody(),
                                        {&context, /*verifyAfterParse=*/false}, &state);
      })) {
    error_ = str(position(failure->location), ": ", failure->cause);
    return;
  }
  module_->walk([&](mlir::Operation* op) {
    if (const auto* definition = state.getOpDef(op)) {
      const auto [line, column] = sources.getLineAndColumn(definition->loc.Start);
      place(op, line, column);
    }
    auto function = mlir::dyn_cast<mlir::FunctionOpInterface>(op);
    if (!function || op->getNumRegions() != 1 || op->getRegion(0).empty()) return;
    mlir::Block& body = op->getRegion(0).front();
    if (const auto* definition = state.getBlockDef(&body))
      for (const auto [argument, written] : llvm::zip(body.getArguments(), definition->arguments))
        if (written.loc.isValid())
          written_names_[argument] = {written.loc.Start.getPointer(), written.loc.End.getPointer()};
  });
}

void Source::parse_bytecode(mlir::MLIRContext& context, std::string_view contents) {
  if (const auto failure =
          attempt(context, [&] { return read_bytecode(contents, context, *module_->getBody()); })) {
    error_ =
        str(file_, ":1:1: this MLIR bytecode is damaged, or from a version that we cannot read (",
            failure->cause, "). If it is sound, ", how_to_convert);
    return;
  }
  // Bytecode has no lines, so the column counts ops.
  unsigned count = 0;
  module_->getBody()->walk<mlir::WalkOrder::PreOrder>(
      [&](mlir::Operation* op) { place(op, 1, ++count); });
}

}  // namespace stride0
