#include "importer/module.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "importer/dialects/dialects.h"
#include "importer/mlir/translator.h"
#include "support/limits.h"

namespace stride0 {
namespace {

void refuse_bytecode(std::string_view text, const std::string& name) {
  if (!text.starts_with("ML\xEFR")) return;
  if (text.substr(0, 64).find("StableHLO_v") != std::string_view::npos)
    refuse(name,
           ":1:1: this is a StableHLO portable artifact (VHLO bytecode), and stride0 reads MLIR "
           "text. Get the text with "
           "`stablehlo-translate --deserialize FILE`, or in JAX with `exported.mlir_module()`");
  refuse(name,
         ":1:1: this is MLIR bytecode, and stride0 reads MLIR text. Get the text with "
         "`stablehlo-opt FILE`, or in JAX with "
         "`exported.mlir_module()` or `lowered.as_text()`");
}

}  // namespace

struct Module::Parts {
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  std::string name;
  std::vector<std::pair<Source, std::string_view>> sources;
  std::string text;

  struct Function {
    const Source* source;
    mlir::func::FuncOp op;
  };
  std::vector<Function> functions;

  void add(std::string_view part, int lines_before) {
    sources.emplace_back(Source(context, part, name, lines_before), part);
  }

  /// The first syntax error in a module that mentions `word`.
  void refuse_if_broken(std::string_view word = "") const {
    for (const auto& [source, part] : sources)
      if (!source.error().empty() && part.find(word) != std::string_view::npos)
        refuse(source.error());
  }
};

Module::Module(std::string text, std::string name) : parts_(std::make_unique<Parts>()) {
  refuse_bytecode(text, name);
  parts_->name = std::move(name);
  parts_->text = std::move(text);
  load_dialects(parts_->context);
  const char* start = parts_->text.data();
  int first_line = 0;
  int lines = 0;
  for (const llvm::StringRef line : llvm::split(parts_->text, '\n')) {
    if (line.trim() == "// -----") {
      parts_->add({start, line.begin()}, first_line);
      start = line.data();
      first_line = lines;
    }
    ++lines;
  }
  parts_->add({start, parts_->text.data() + parts_->text.size()}, first_line);
  for (const auto& part : parts_->sources)
    if (mlir::ModuleOp module = part.first.module())
      module.walk([&](mlir::func::FuncOp op) { parts_->functions.push_back({&part.first, op}); });
}

Module Module::read(const Path& path) {
  return {read_text(path, limits::module_bytes), path == "-" ? "<stdin>" : path.string()};
}
Module::~Module() = default;
Module::Module(Module&&) noexcept = default;
Module& Module::operator=(Module&&) noexcept = default;

std::vector<std::string> Module::public_functions() const {
  parts_->refuse_if_broken();
  std::vector<std::string> names;
  for (auto [source, op] : parts_->functions)
    if (op.isPublic()) names.push_back(op.getName().str());
  if (names.empty()) refuse(parts_->name, ":1:1: there is no public function in this file");
  return names;
}

Graph Module::import(const std::string& function) const {
  std::string wanted = function;
  if (wanted.empty()) {
    const std::vector<std::string> names = public_functions();
    if (names.size() > 1 && std::ranges::count(names, "main") == 0)
      refuse(
          parts_->name,
          ":1:1: there is no function 'main'; choose one of these with --function: ", join(names));
    wanted = names.size() == 1 ? names[0] : "main";
  }
  std::optional<Parts::Function> found;
  for (auto [source, op] : parts_->functions) {
    if (op.getName() != wanted) continue;
    if (found)
      refuse(source->locate(op).say(
          str("'", wanted, "' is also defined at ", found->source->locate(found->op).position)));
    found = {source, op};
  }
  if (!found) {
    parts_->refuse_if_broken("@" + wanted);
    refuse(parts_->name, ":1:1: there is no function '", wanted,
           "'; the public ones are: ", join(public_functions()));
  }
  return Translator::translate_function(*found->source, found->op);
}

}  // namespace stride0
