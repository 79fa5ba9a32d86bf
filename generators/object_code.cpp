#include "generators/object_code.h"

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>
#include <stdexcept>

#include "generators/errand_code.h"
#include "generators/vector_calls.h"

namespace stride0 {
namespace {

/// A short loop runs at half speed across two cache lines, so it must lie as it did when tuned.
constexpr uint64_t function_alignment = 64;

[[noreturn]] void fail(const std::string& why) {
  throw std::logic_error("cannot turn a kernel into machine code: " + why);
}

// Halide leaves its choices for the back end in the module's flags.
bool flag_is_set(const llvm::Module& module, llvm::StringRef name) {
  const auto* const flag =
      llvm::mdconst::dyn_extract_or_null<llvm::ConstantInt>(module.getModuleFlag(name));
  return flag != nullptr && !flag->isZero();
}

llvm::StringRef flag_text(const llvm::Module& module, llvm::StringRef name) {
  const auto* const flag = llvm::dyn_cast_or_null<llvm::MDString>(module.getModuleFlag(name));
  return flag != nullptr ? flag->getString() : "";
}

const llvm::Target& back_end(const llvm::Triple& triple) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
  });
  std::string error;
  const llvm::Target* const target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) fail(error);
  return *target;
}

std::unique_ptr<llvm::TargetMachine> machine_for(const llvm::Module& module) {
  // With any strict float in a module, only the operations that Halide has marked may be fused.
  const bool strict = flag_is_set(module, "halide_per_instruction_fast_math_flags");
  llvm::TargetOptions options;
  options.AllowFPOpFusion = strict ? llvm::FPOpFusion::Strict : llvm::FPOpFusion::Fast;
  options.HonorSignDependentRoundingFPMathOption = !strict;
  options.FloatABIType = llvm::FloatABI::Hard;
  options.FunctionSections = true;
  options.UseInitArray = true;
  options.MCOptions.X86RelaxRelocations = false;
  options.MCOptions.AsmVerbose = true;
  const llvm::Triple& triple = module.getTargetTriple();
  return std::unique_ptr<llvm::TargetMachine>(back_end(triple).createTargetMachine(
      triple, flag_text(module, "halide_mcpu_target"), flag_text(module, "halide_mattrs"), options,
      llvm::Reloc::PIC_, llvm::CodeModel::Small, llvm::CodeGenOptLevel::Aggressive));
}

std::string generate(std::string_view bitcode, std::string_view kernel,
                     llvm::CodeGenFileType form) {
  llvm::LLVMContext context;
  auto parsed = llvm::parseBitcodeFile(llvm::MemoryBufferRef(bitcode, "kernel"), context);
  if (!parsed) fail(llvm::toString(parsed.takeError()));
  llvm::Module& module = **parsed;
  const std::unique_ptr<llvm::TargetMachine> machine = machine_for(module);
  module.setDataLayout(machine->createDataLayout());
  replace_vector_calls(module, *machine);
  if (!kernel.empty()) add_errand_code(*module.getFunction(kernel));
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr("probe-stack", "inline-asm");
    function.setAlignment(llvm::Align(function_alignment));
  }

  llvm::SmallString<0> code;
  {
    llvm::raw_svector_ostream out(code);
    // Its end flushes the assembly.
    llvm::legacy::PassManager passes;
    passes.add(new llvm::TargetLibraryInfoWrapperPass(module.getTargetTriple()));
    if (machine->addPassesToEmitFile(passes, out, nullptr, form))
      fail("LLVM cannot write code for " + module.getTargetTriple().str());
    passes.run(module);
  }
  return std::string(code);
}

}  // namespace

std::string object_code(std::string_view bitcode, std::string_view kernel) {
  return generate(bitcode, kernel, llvm::CodeGenFileType::ObjectFile);
}

std::string assembly_code(std::string_view bitcode, std::string_view kernel) {
  return generate(bitcode, kernel, llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace stride0
