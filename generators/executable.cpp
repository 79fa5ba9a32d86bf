#include "generators/executable.h"

#include <dlfcn.h>

#include "generators/codegen.h"
#include "generators/images.h"
#include "runtime/image.h"
#include "runtime/machine.h"
#include "runtime/plan/dispatch.h"
#include "support/error.h"

namespace stride0 {
namespace {

std::map<std::string, runtime::LoadedImage>& loaded_code() {
  static auto* const loaded = new std::map<std::string, runtime::LoadedImage>;
  return *loaded;
}

}  // namespace

void require_runnable(const Target& target) {
  if (!target.runs_here())
    refuse("this machine cannot run code for ", target.name,
           "; use `stride0 compile` or `stride0 bundle` for it");
}

KernelCode load_variant(const Kernel& kernel, const Variant& variant) {
  const std::string symbol = symbol_of(kernel, variant);
  if (loaded_code().contains(symbol)) return load_object(symbol, {});
  const TemporaryFolder folder;
  const Path object = folder.path() / "kernel.o";
  compile_variant(kernel, variant, object);
  return load_object(symbol, object);
}

KernelCode load_object(const std::string& symbol, const Path& object, bool has_transfers) {
  const std::string name = code_name(symbol, has_transfers);
  // Kernels find the runtime's functions among this executable's exported symbols.
  if (!loaded_code().contains(name))
    loaded_code().try_emplace(name, code_image(read_file(object, INT32_MAX), symbol), RTLD_DEFAULT);
  void* const entry = loaded_code().at(name).entry();
  if (entry == nullptr) throw std::logic_error(stride0_last_error());
  return reinterpret_cast<KernelCode>(entry);
}

Executable::Executable(Build build)
    : build_(std::move(build)), tables_(build_.program), entries_(build_.variants.size()) {
  for (size_t kernel = 0; kernel < entries_.size(); ++kernel) {
    for (const Variant& variant : build_.variants[kernel])
      entries_[kernel].push_back(variant.entry());
    tables_.set_variants(kernel, entries_[kernel]);
  }
}

std::vector<const Variant*> Executable::prepare(const DLTensor* const* tensors) {
  require_runnable(build_.variants[0].back().target);
  const OwnedPlan plan(function(), tensors, runtime::Goal::Launch, threads);
  std::vector<const Variant*> used;
  for (const runtime::Step* step : plan.launched_steps()) {
    std::vector<stride0_variant>& entries = entries_[step->kernel_index];
    const auto index = static_cast<size_t>(step->variant - entries.data());
    used.push_back(&build_.variants[step->kernel_index][index]);
    try {
      if (entries[index].code == nullptr)
        entries[index].code =
            load_variant(build_.program.kernels[step->kernel_index], *used.back());
    } catch (const InputError& error) {
      refuse(build_.program.location.say(error.what()));
    }
  }
  return used;
}

const Variant& Executable::variant_for(const runtime::Step& step) const {
  return *std::ranges::find_if(build_.variants[step.kernel_index], [&](const Variant& variant) {
    return runtime::suits(variant.entry(), step, nullptr);
  });
}

std::vector<const Variant*> Executable::call(const DLTensor* const* tensors) {
  std::vector<const Variant*> used = prepare(tensors);
  const stride0_options options{.size = sizeof options, .threads = threads};
  check_status(stride0_call(&function(), &options, tensors));
  return used;
}

std::vector<Tensor> Executable::run(const std::vector<Tensor>& arguments) {
  TensorList tensors(arguments);
  std::vector<Tensor> results;
  for (const Shape& shape : result_shapes(function(), tensors)) {
    try {
      tensors.add(
          results.emplace_back(build_.program.signature.results[results.size()].element, shape));
    } catch (const InputError& error) {
      refuse(build_.program.location.say(str("result ", results.size(), ": ", error.what())));
    }
  }
  call(tensors.data());
  return results;
}

}  // namespace stride0
