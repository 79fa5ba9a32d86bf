#include "importer/module.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <deque>

#include "importer/dialects/dialects.h"
#include "importer/mlir/survey.h"
#include "importer/mlir/translator.h"
#include "support/limits.h"
#include "support/plain_text.h"

namespace stride0 {
namespace {

/// Bytecode names its producer after its magic number and a byte of version.
bool is_portable_artifact(std::string_view contents) {
  return contents.starts_with(bytecode_magic) &&
         llvm::StringRef(contents).substr(bytecode_magic.size() + 1).starts_with("StableHLO_v");
}

/// A flatbuffer, which starts with a small offset, around a portable artifact.
bool is_jax_export(std::string_view contents) {
  const size_t module = contents.find(bytecode_magic);
  return contents.find('\0') < 4 && module != std::string_view::npos &&
         is_portable_artifact(contents.substr(module));
}

bool is_binary(std::string_view contents) {
  return contents.starts_with(bytecode_magic) || is_jax_export(contents);
}

void refuse_vhlo(std::string_view contents, const std::string& name) {
  const bool is_export = is_jax_export(contents);
  if (!is_export && !is_portable_artifact(contents)) return;
  refuse(name, ":1:1: this is ",
         is_export ? "a serialized JAX export" : "a StableHLO portable artifact (VHLO bytecode)",
         ", which needs StableHLO's own reader. ", how_to_convert,
         is_export ? "" : ", and so does `stablehlo-translate --deserialize FILE`",
         ". In Python, `stride0.compile` takes it as it is");
}

std::vector<mlir::func::FuncOp> functions_in(const Source& source) {
  std::vector<mlir::func::FuncOp> functions;
  source.module().walk([&](mlir::func::FuncOp op) {
    if (op.getSymNameAttr()) functions.push_back(op);  // the generic form may lack a name
  });
  return functions;
}

/// Looks only at what the function reaches.
Graph import_function(const Source& source, mlir::Operation* function) {
  const std::vector<mlir::Operation*> reached = refuse_unsupported_ops(source, function);
  llvm::DenseMap<std::pair<mlir::Operation*, mlir::Attribute>, mlir::Operation*> definitions;
  for (mlir::Operation* const op : reached) {
    source.verify(op);
    definitions[{op->getParentOp(), mlir::SymbolTable::getSymbolName(op)}] = op;
  }
  for (mlir::func::FuncOp op : functions_in(source))
    if (mlir::Operation* const taken = definitions.lookup({op->getParentOp(), op.getSymNameAttr()});
        taken != nullptr && taken != op)
      refuse(source.locate(op).say(
          str("'", op.getName().str(), "' is also defined at ", source.locate(taken).position)));
  return Translator::translate_function(source, function);
}

}  // namespace

struct Module::Parts {
  struct Part {
    std::string_view contents;
    int lines_before;
    Source source;
    std::optional<Outline> outline;  // of text that does not parse
  };

  struct Function {
    const Part* part;
    std::string name;
    bool is_public;
    mlir::Operation* op;        // null if the part does not parse
    const Outline::Item* item;  // null if it does

    [[nodiscard]] Location locate() const {
      if (op != nullptr) return part->source.locate(op);
      return {part->source.position(part->contents, std::to_address(item->text.begin())),
              "func.func", ""};
    }
  };

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  std::string name;
  std::string contents;
  std::deque<Part> parts;
  std::vector<Function> functions;

  void add(std::string_view text, int lines_before) {
    parts.push_back({text, lines_before, Source(context, text, name, lines_before)});
    Part& part = parts.back();
    if (part.source.module()) {
      for (mlir::func::FuncOp op : functions_in(part.source))
        functions.push_back({&part, op.getName().str(), op.isPublic(), op, nullptr});
      return;
    }
    if (is_binary(text)) refuse(part.source.error());
    for (const Outline::Item& item : part.outline.emplace(text).items())
      if (item.kind == Outline::Item::Function && !item.name.empty())
        functions.push_back({&part, item.name.substr(1), item.is_public, nullptr, &item});
  }

  void add_text() {
    const char* start = contents.data();
    int first_line = 0;
    int lines = 0;
    for (const llvm::StringRef line : llvm::split(contents, '\n')) {
      if (line.trim() == "// -----") {
        add({start, line.begin()}, first_line);
        start = line.data();
        first_line = lines;
      }
      ++lines;
    }
    add({start, contents.data() + contents.size()}, first_line);
  }

  /// The first syntax error in a module that mentions `word`.
  void refuse_if_broken(std::string_view word = "") const {
    for (const Part& part : parts)
      if (part.outline && part.contents.find(word) != std::string_view::npos)
        refuse(part.source.error());
  }

  /// Parses the text again, without what the function does not reach.
  Graph import_from_broken(const Function& function) {
    const Outline& outline = function.part->outline.value();
    const std::vector<Outline::Reached> reached = outline.reach(function.name);
    const Source source(context, outline.keeping(reached), name, function.part->lines_before);
    if (!source.module()) {
      refuse_unsupported_ops(context, source, function.part->contents, outline, reached);
      refuse(source.error());
    }
    for (mlir::func::FuncOp op : functions_in(source))
      if (op.getName() == function.name) return import_function(source, op);
    refuse(function.part->source.error());
  }
};

Module::Module(std::string contents, std::string name) : parts_(std::make_unique<Parts>()) {
  refuse_vhlo(contents, name);
  parts_->name = std::move(name);
  parts_->contents = std::move(contents);
  load_dialects(parts_->context);
  if (is_binary(parts_->contents))
    parts_->add(parts_->contents, 0);
  else
    parts_->add_text();
}

Module Module::read(const Path& path) {
  std::string contents = read_file(path, limits::module_bytes);
  if (!is_binary(contents)) contents = plain_text(std::move(contents), path.string());
  return {std::move(contents), path == "-" ? "<stdin>" : path.string()};
}
Module::~Module() = default;
Module::Module(Module&&) noexcept = default;
Module& Module::operator=(Module&&) noexcept = default;

std::vector<std::string> Module::public_functions() const {
  std::vector<std::string> names;
  llvm::SmallPtrSet<const Parts::Part*, 4> understood;
  for (const Parts::Function& function : parts_->functions) {
    if (!function.is_public) continue;
    names.push_back(function.name);
    understood.insert(function.part);
  }
  for (const Parts::Part& part : parts_->parts)
    if (part.outline && !understood.contains(&part)) refuse(part.source.error());
  if (names.empty()) refuse(parts_->name, ":1:1: there is no public function in this file");
  return names;
}

Graph Module::import(const std::string& function) const {
  std::string wanted = function;
  if (wanted.empty()) {
    const std::vector<std::string> names = public_functions();
    const bool has_main = llvm::is_contained(names, "main");
    if (!has_main) parts_->refuse_if_broken("@main(");
    if (names.size() > 1 && !has_main)
      refuse(
          parts_->name,
          ":1:1: there is no function 'main'; choose one of these with --function: ", join(names));
    wanted = has_main ? "main" : names[0];
  }
  const Parts::Function* found = nullptr;
  for (const Parts::Function& candidate : parts_->functions) {
    if (candidate.name != wanted) continue;
    if (found != nullptr)
      refuse(candidate.locate().say(
          str("'", wanted, "' is also defined at ", found->locate().position)));
    found = &candidate;
  }
  if (found == nullptr) {
    parts_->refuse_if_broken("@" + wanted);
    refuse(parts_->name, ":1:1: there is no function '", wanted,
           "'; the public ones are: ", join(public_functions()));
  }
  return found->op != nullptr ? import_function(found->part->source, found->op)
                              : parts_->import_from_broken(*found);
}

}  // namespace stride0
