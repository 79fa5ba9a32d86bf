#include "importer/mlir/source.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/CrashRecoveryContext.h>
#include <llvm/Support/Regex.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/AsmParser/AsmParserState.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

#include "support/limits.h"
#include "support/text.h"

namespace stride0 {
namespace {

constexpr llvm::StringLiteral buffer_name = "<module>";

/// Calls `visit(offset, depth)` for each character outside strings and comments, until it says
/// stop.
template <typename Visit>
void scan_brackets(llvm::StringRef text, Visit visit) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"' && text[at] != '\n'; ++at)
        at += text[at] == '\\' ? 1 : 0;
    } else if (text.substr(at).starts_with("//")) {
      at = std::min(text.find('\n', at), text.size()) - 1;
    } else {
      if (c == '(' || c == '[' || c == '{' || c == '<') ++depth;
      if (c == ')' || c == ']' || c == '}' || (c == '>' && at > 0 && text[at - 1] != '-'))
        depth = std::max(depth - 1, 0);
      if (!visit(at, depth)) return;
    }
  }
}

/// Whether a step of MLIR's succeeds. Some of its parsers crash on text that they have just
/// refused.
bool survives(llvm::function_ref<mlir::LogicalResult()> step) {
  bool succeeded = false;
  llvm::CrashRecoveryContext::Enable();
  llvm::CrashRecoveryContext().RunSafely([&] { succeeded = step().succeeded(); });
  llvm::CrashRecoveryContext::Disable();
  return succeeded;
}

std::string origin_of(mlir::LocationAttr location) {
  auto file = location ? location.findInstanceOf<mlir::FileLineColRange>() : nullptr;
  if (!file || file.getFilename() == buffer_name) return "";
  return str(file.getFilename().str(), ":", file.getStartLine());
}

/// The origin of an op whose syntax we do not know, from the `loc(...)` that ends it.
std::string origin_in_text(mlir::MLIRContext& context, llvm::StringRef text, size_t start) {
  llvm::StringRef rest = text.substr(start);
  size_t begin = llvm::StringRef::npos;
  size_t end = 0;
  scan_brackets(rest, [&](size_t at, int depth) {
    if (depth > 0) return true;
    if (begin != llvm::StringRef::npos && rest[at] == ')') end = at + 1;
    if (rest.substr(at).starts_with(" loc(")) begin = at;
    const llvm::StringRef next = rest.substr(at).ltrim();
    return end == 0 && !(rest[at] == '\n' && (next.starts_with("%") || next.starts_with("return")));
  });
  if (end == 0) return "";
  std::string probe = ("\"probe.op\"() : () -> ()" + rest.slice(begin, end) + "\n").str();
  for (const llvm::StringRef line : llvm::split(text, '\n'))
    if (line.starts_with("#loc")) probe += (line + "\n").str();
  const mlir::ScopedDiagnosticHandler quiet(&context, [](mlir::Diagnostic&) {});
  const auto op = mlir::parseSourceString(probe, &context, buffer_name);
  return op ? origin_of(op.get()->getLoc()) : "";
}

/// The last HLO op named before `offset`, if it is out of scope.
std::optional<llvm::StringRef> unsupported_op_before(llvm::StringRef text, size_t offset) {
  const llvm::Regex op_name(R"(^[ \t]*(%[^=]*= *)?((stablehlo|mhlo|chlo|sdy)\.([a-z_0-9]+)))");
  llvm::StringRef before = text.take_front(text.find('\n', offset));
  // An op that parses as far as its regions fails on the line after its name.
  for (int lines = 0; lines < 2 && !before.empty(); ++lines) {
    const size_t start = before.rfind('\n') + 1;
    llvm::SmallVector<llvm::StringRef> groups;
    if (op_name.match(before.substr(start, 4096), &groups) && !is_supported_hlo(groups[4]))
      return groups[2];
    before = before.take_front(start == 0 ? 0 : start - 1);
  }
  return std::nullopt;
}

}  // namespace

Source::Source(mlir::MLIRContext& context, std::string_view text, std::string file,
               int lines_before)
    : file_(std::move(file)), lines_before_(lines_before) {
  parse(context, text);
}

std::string Source::position(mlir::Location location) const {
  auto place = location->findInstanceOf<mlir::FileLineColLoc>();
  return place ? str(file_, ":", lines_before_ + std::max(place.getLine(), 1U), ":",
                     std::max(place.getColumn(), 1U))
               : str(file_, ":", lines_before_ + 1, ":1");
}

Location Source::locate(mlir::Operation* op) const {
  return {position(op->getLoc()), op->getName().getStringRef().str(),
          origin_of(written_locations_.lookup(op))};
}

void Source::parse(mlir::MLIRContext& context, std::string_view contents) {
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(contents, buffer_name), {});
  const llvm::StringRef text = sources.getMemoryBuffer(1)->getBuffer();
  const auto location_at = [&](const char* pointer) -> mlir::Location {
    const auto [line, column] = sources.getLineAndColumn(llvm::SMLoc::getFromPointer(pointer));
    return mlir::FileLineColLoc::get(&context, buffer_name, line, column);
  };
  scan_brackets(text, [&](size_t at, int depth) {
    if (depth > limits::nesting)
      error_ = str(position(location_at(text.data() + at)),
                   ": brackets nest deeper than the limit of ", limits::nesting);
    return error_.empty();
  });
  if (!error_.empty()) return;

  mlir::Location failure = mlir::UnknownLoc::get(&context);
  const mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic& diagnostic) {
    if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error || !error_.empty()) return;
    failure = diagnostic.getLocation();
    error_ = str(position(failure), ": ", diagnostic.str().substr(0, 1000));
  });
  module_ = mlir::ModuleOp::create(failure);
  mlir::AsmParserState state;
  if (!survives([&] {
        return mlir::parseAsmSourceFile(sources, module_->getBody(),
                                        {&context, /*verifyAfterParse=*/false}, &state);
      })) {
    auto place = failure->findInstanceOf<mlir::FileLineColLoc>();
    const llvm::SMLoc stop =
        place ? sources.FindLocForLineAndColumn(1, place.getLine(), 1) : llvm::SMLoc();
    if (const auto op = stop.isValid()
                            ? unsupported_op_before(text, stop.getPointer() - text.data())
                            : std::nullopt)
      error_ = Location{position(location_at(op->data())), op->str(),
                        origin_in_text(context, text, op->data() - text.data())}
                   .say(unsupported_op);
    if (error_.empty()) error_ = str(position(failure), ": this is not valid MLIR");
    return;
  }
  // A `loc(...)` in the text has replaced the op's position; messages need both.
  module_->walk([&](mlir::Operation* op) {
    if (const auto* definition = state.getOpDef(op)) {
      written_locations_[op] = op->getLoc();
      op->setLoc(location_at(definition->loc.Start.getPointer()));
    }
  });
  context.printOpOnDiagnostic(false);
  if (!survives([&] { return mlir::verify(*module_); }) && error_.empty())
    error_ = str(position(failure), ": this is not valid MLIR");
}

}  // namespace stride0
