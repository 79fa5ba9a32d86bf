#include "importer/mlir/survey.h"

#include <llvm/ADT/MapVector.h>
#include <mlir/Interfaces/FunctionInterfaces.h>

#include <map>

#include "importer/dialects/dialects.h"
#include "importer/mlir/translator.h"
#include "importer/text/tokens.h"

namespace stride0 {
namespace {

bool is_hlo(mlir::OperationName name, llvm::StringRef own_name) {
  return name.stripDialect() == own_name &&
         llvm::is_contained(hlo_prefixes, name.getDialectNamespace());
}

class Tally {
 public:
  /// Counts the op if it is unsupported. `target` matters for a custom_call.
  void add(mlir::OperationName name, llvm::StringRef target,
           llvm::function_ref<Location()> locate) {
    const bool is_custom = is_hlo(name, "custom_call");
    if (is_terminator(name) || (is_custom ? custom_call_rule(target) : find_rule(name))) return;
    const std::string cause = is_custom ? unsupported_target(target) : std::string(unsupported_op);
    Uses& uses = kinds_[{name.getStringRef(), cause}];
    if (uses.count++ == 0) uses.first = locate();
  }

  void refuse_if_any() const {
    if (kinds_.empty()) return;
    const auto describe = [](const auto& kind) {
      const auto& [count, first] = kind.second;
      return first.say(str(kind.first.second, "; it is used ",
                           count == 1 ? "once" : str(count, " times, first here")));
    };
    refuse(join(kinds_, "\n", describe),
           "\nstride0 compiles elementwise ops, broadcasts, data movement, reductions, look-ups, "
           "updates and loops; "
           "docs/ops.md lists them");
  }

 private:
  struct Uses {
    int64_t count = 0;
    Location first;
  };
  using Kind = std::pair<llvm::StringRef, std::string>;  // the op's name and the cause
  llvm::MapVector<Kind, Uses, std::map<Kind, unsigned>> kinds_;
};

std::vector<mlir::FlatSymbolRefAttr> symbols_in(mlir::Operation* op) {
  std::vector<mlir::FlatSymbolRefAttr> symbols;
  const auto add = [&](mlir::Attribute attribute) {
    if (const auto symbol = mlir::dyn_cast<mlir::FlatSymbolRefAttr>(attribute))
      symbols.push_back(symbol);
  };
  for (const char* const key : {"callee", "decomposition", "called_computations"}) {
    const mlir::Attribute attribute = find_attribute(op, key);
    if (const auto list = mlir::dyn_cast_or_null<mlir::ArrayAttr>(attribute))
      llvm::for_each(list, add);
    else if (attribute)
      add(attribute);
  }
  return symbols;
}

}  // namespace

std::vector<mlir::Operation*> refuse_unsupported_ops(const Source& source,
                                                     mlir::Operation* function) {
  Tally tally;
  mlir::SymbolTableCollection symbols;
  std::vector<mlir::Operation*> functions = {function};
  // An op without an origin, as inside JAX's own functions, takes that of the first call.
  llvm::DenseMap<mlir::Operation*, std::string> origins = {{function, ""}};
  for (size_t next = 0; next < functions.size(); ++next) {
    mlir::Operation* const current = functions[next];
    current->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
      if (op == current) return mlir::WalkResult::advance();
      const auto locate = [&] {
        Location location = source.locate(op);
        if (location.origin.empty()) location.origin = origins.lookup(current);
        return location;
      };
      const auto target =
          mlir::dyn_cast_or_null<mlir::StringAttr>(find_attribute(op, "call_target_name"));
      tally.add(op->getName(), target ? target.getValue() : "", locate);
      for (const mlir::FlatSymbolRefAttr symbol : symbols_in(op))
        if (auto callee =
                symbols.lookupNearestSymbolFrom<mlir::FunctionOpInterface>(current, symbol))
          if (!origins.contains(callee)) {
            origins.try_emplace(callee, locate().origin);
            functions.push_back(callee);
          }
      // A composite means its decomposition, whatever its regions say.
      return is_hlo(op->getName(), "composite") ? mlir::WalkResult::skip()
                                                : mlir::WalkResult::advance();
    });
  }
  tally.refuse_if_any();
  return functions;
}

void refuse_unsupported_ops(mlir::MLIRContext& context, const Source& source, llvm::StringRef text,
                            const Outline& outline, const std::vector<Outline::Reached>& reached) {
  Tally tally;
  for (const Outline::Reached& function : reached) {
    for (const Outline::Op& op : function.item->ops) {
      const std::string name = op.token == "call" ? "func.call" : unquoted(op.token);
      tally.add({name, &context}, op.target, [&] {
        Location location{source.position(text, std::to_address(op.token.begin())), name,
                          outline.origin_of(op)};
        for (const auto* at = &function; location.origin.empty() && at->through != nullptr;
             at = &reached[at->from])
          location.origin = outline.origin_of(*at->through);
        return location;
      });
    }
  }
  tally.refuse_if_any();
}

}  // namespace stride0
