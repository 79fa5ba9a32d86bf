#include "generators/parts.h"

#include <llvm/Support/FormatVariadic.h>

#include "generators/codegen.h"
#include "generators/description.h"
#include "generators/executable.h"
#include "generators/images.h"
#include "runtime/plan/region.h"
#include "support/children.h"
#include "support/error.h"

namespace stride0 {
namespace {

template <typename Visit>
void for_each_variant(const Build& build, Visit visit) {
  for (size_t kernel = 0; kernel < build.variants.size(); ++kernel)
    for (const Variant& variant : build.variants[kernel])
      visit(build.program.kernels[kernel], variant);
}

}  // namespace

void write_tables(const std::string& name, const Build& build, const Path& folder) {
  llvm::json::Array code;
  for_each_variant(build, [&](const Kernel& kernel, const Variant& variant) {
    code.push_back(symbol_of(kernel, variant));
  });
  llvm::json::Object description = description_of(name, build.program);
  description["code"] = std::move(code);
  description["target"] = build.variants[0].back().target.name;
  write_file(folder / "description",
             llvm::formatv("{0}", llvm::json::Value(std::move(description))).str());
  write_file(folder / "tables", tables_image(build));
}

std::set<std::string> all_code_of(const Build& build) {
  std::set<std::string> names;
  for_each_variant(build, [&](const Kernel& kernel, const Variant& variant) {
    names.insert(symbol_of(kernel, variant));
  });
  return names;
}

std::set<std::string> code_for_call(const Build& build, const CallShapes& shapes, int threads) {
  const Executable tables(build);
  const stride0_function& function = tables.function();
  TensorList tensors(function, shapes);
  if (std::ssize(tensors) == function.arguments) {
    const OwnedPlan sizes(function, tensors.data(), runtime::Goal::Shapes);
    if (sizes.status() != runtime::Done) return {};
    for (int i = function.arguments; i < function.arguments + function.results; ++i) {
      const runtime::List shape = sizes.plan().tensors[i].shape;
      tensors.add(element_of(function.parameters[i]), {shape.begin(), shape.end()}, nullptr);
    }
  }
  const OwnedPlan plan(function, tensors.data(), runtime::Goal::Launch, threads, false);
  if (plan.status() != runtime::Done) return {};
  std::map<std::string, bool> symbols;
  for_each_launched_step(plan.plan(), [&](const runtime::Step& step, bool has_transfers) {
    const Variant& variant =
        build.variants[step.kernel_index][step.variant - step.kernel->variants];
    symbols[symbol_of(build.program.kernels[step.kernel_index], variant)] |= has_transfers;
  });
  std::set<std::string> names;
  for (const auto& [symbol, has_transfers] : symbols)
    names.insert(code_name(symbol, has_transfers));
  return names;
}

void write_code(const Build& build, const std::set<std::string>& names, const Path& folder) {
  create_folder(folder);
  std::set<std::string> left = names;
  std::multimap<int, std::function<void()>, std::greater<>> jobs;
  for_each_variant(build, [&](const Kernel& kernel, const Variant& variant) {
    const std::string symbol = symbol_of(kernel, variant);
    for (const std::string& name : {symbol, code_name(symbol, false)}) {
      if (left.erase(name) == 0) continue;
      // The longest start first.
      const int effort =
          kernel.routine != nullptr ? INT32_MAX : kernel.cost() + (kernel.reduces() ? 100 : 0);
      jobs.emplace(effort, [&, symbol, name] {
        const Path object = folder / (name + ".o");
        try {
          compile_variant(kernel, variant, object, name == symbol);
        } catch (const InputError& error) {
          refuse(build.program.location.say(error.what()));
        }
        write_file(folder / name, code_image(read_file(object, INT32_MAX), symbol));
        std::filesystem::remove(object);
      });
    }
  });
  if (!left.empty()) throw std::logic_error("the function has no code called " + *left.begin());
  const auto in_order = std::views::values(jobs);
  run_in_workers({in_order.begin(), in_order.end()});
}

}  // namespace stride0
