#include "generators/codegen.h"

#include "generators/gpu/kernel_text.h"
#include "generators/kernel_generator.h"
#include "generators/object_code.h"
#include "generators/routine_code.h"
#include "graph/ir/kernel_key.h"
#include "lowering/emit/grid_code.h"
#include "lowering/emit/map_code.h"
#include "lowering/emit/product_code.h"
#include "lowering/emit/reduction_code.h"
#include "schedules/families/routine/nest_code.h"
#include "schedules/passes.h"
#include "support/text.h"

namespace stride0 {
namespace {

using Feature = Halide::Target;
using Output = Halide::OutputFileType;

std::optional<Path> dump_folder() {
  const char* const folder = std::getenv("STRIDE0_DUMP");
  if (folder == nullptr) return std::nullopt;
  create_folder(folder);
  return folder;
}

Halide::Target halide_target(const Variant& variant) {
  Halide::Target target(variant.target.name);
  // The runtime makes every check and owns the threads.
  target.set_features({Feature::NoRuntime, Feature::NoAsserts, Feature::NoBoundsQuery});
  target.set_feature(Feature::StrictFloat);
  return target;
}

void emit_object(const Halide::Module& module, const Path& object, const KernelEntry& kernel) {
  // Halide hands bitcode over only as a file.
  const Path bitcode_file = object.string() + ".bc";
  std::map<Output, std::string> files = {{Output::bitcode, bitcode_file}};
  const std::optional<Path> dump = dump_folder();
  if (dump) files[Output::stmt] = *dump / (module.name() + ".stmt");
  module.compile(files);
  const std::string bitcode = read_file(bitcode_file, INT32_MAX);
  std::filesystem::remove(bitcode_file);

  write_file(object, object_code(bitcode, kernel));
  if (dump) write_file(*dump / (module.name() + ".s"), assembly_code(bitcode, kernel));
}

void add_function(Halide::Module& module, const std::string& symbol,
                  const std::vector<Halide::Argument>& arguments, Statements& code) {
  module.append(Halide::Internal::LoweredFunc(symbol, arguments, run_lowering_passes(code.finish()),
                                              Halide::LinkageType::External,
                                              Halide::NameMangling::C));
  module.set_any_strict_float(true);
}

void emit_kernel(KernelCode& code, const KernelEntry& entry, const Path& object) {
  Halide::Module module(entry.symbol, code.target());
  add_function(module, entry.symbol, CallCode::arguments(), code);
  emit_object(module, object, entry);
}

void emit_routine(const Routine& routine, const Halide::Target& target, const std::string& symbol,
                  const Path& object) {
  Halide::Module module(symbol, target);
  for (size_t i = 0; i < routine.nests.size(); ++i) {
    NestCode code(routine, routine.nests[i], target);
    code.kernel().reduces() ? write_reduction(code) : write_map(code);
    add_function(module, nest_symbol(i), code.arguments(), code);
  }
  emit_object(module, object, {symbol, &routine});
}

void emit_for_a_gpu(const Kernel& kernel, const Variant& variant, const GpuFamily& family,
                    const std::string& symbol, const Path& object) {
  const Layout& layout = variant.layout;
  std::vector<std::string> texts;  // as GridTexts
  for (int pass = 0; pass < family.passes(); ++pass) {
    GridCode code(kernel, halide_target(variant), family.most_threads(layout),
                  layout.grid.by_value);
    family.write(code, variant.schedule, layout, pass);
    const Halide::Internal::Stmt body = run_lowering_passes(code.finish());
    if (code.on_cuda()) {
      std::ranges::copy(ptx_texts(code, body), std::back_inserter(texts));
    } else {
      texts.insert(texts.end(), 2, opencl_text(code, body));
    }
    if (const std::optional<Path> dump = dump_folder()) {
      const std::string name = pass == 0 ? symbol : str(symbol, ".", pass);
      write_file(*dump / (name + (code.on_cuda() ? ".ptx" : ".cl")), texts.back());
      if (texts.back() != texts.end()[-2])
        write_file(*dump / (name + ".sm_70.ptx"), texts.end()[-2]);
    }
  }
  write_file(object, object_with_texts(symbol, texts, variant.target.arm));
}

}  // namespace

std::string symbol_of(const Kernel& kernel, const Variant& variant) {
  return "stride0_kernel_" + short_hash(kernel_key(kernel) + variant.code_key());
}

std::string code_name(const std::string& symbol, bool has_transfers) {
  return has_transfers ? symbol : symbol + ".cached";
}

void compile_variant(const Kernel& kernel, const Variant& variant, const Path& object,
                     bool has_transfers) try {
  const std::string symbol = symbol_of(kernel, variant);
  if (const std::optional<Path> dump = dump_folder())
    write_file(*dump / (symbol + ".txt"), str(variant.code_key(), "\n", kernel_key(kernel)));
  // On a stack of Halide's own, an exception would end the process.
  Halide::set_compiler_stack_size(0);
  const Halide::Target target = halide_target(variant);
  const Family& family = family_named(variant.schedule.family);
  if (const auto* const gpu = dynamic_cast<const GpuFamily*>(&family))
    return emit_for_a_gpu(kernel, variant, *gpu, symbol, object);
  if (kernel.routine != nullptr) return emit_routine(*kernel.routine, target, symbol, object);
  if (const auto* const multiplying = dynamic_cast<const ProductFamily*>(&family)) {
    ProductCode code(kernel, target);
    multiplying->write(code, variant.schedule, variant.layout);
    return emit_kernel(code, {.symbol = symbol, .has_transfers = false}, object);
  }
  if (const auto* const reducing = dynamic_cast<const ReductionFamily*>(&family)) {
    ReductionCode code(kernel, target);
    reducing->write(code, variant.schedule, variant.layout);
    return emit_kernel(code, {.symbol = symbol, .has_transfers = has_transfers}, object);
  }
  MapCode code(kernel, target, variant.layout.rank);
  if (const auto* const written = dynamic_cast<const WrittenFamily*>(&family)) {
    written->write(code, variant.schedule, variant.layout);
  } else {
    const auto generator = KernelGenerator::create(Halide::GeneratorContext(target));
    generator->kernel = &kernel;
    generator->variant = &variant;
    code.run_pipeline(generator->build_module(symbol),
                      variant.layout.path == runtime::Interleaving);
  }
  emit_kernel(code, {.symbol = symbol, .has_transfers = has_transfers}, object);
} catch (const Halide::Error& error) {
  // It is no std::exception.
  throw std::logic_error(str("Halide failed on '", variant.schedule.text(), "': ", error.what()));
}

}  // namespace stride0
