#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/IPO/Internalize.h>

#include "generators/gpu/kernel_text.h"
#include "generators/llvm_tools.h"
#include "runtime/gpu/grid_call.h"

// NVIDIA's math library, as Halide 21 carries it.
extern "C" const char halide_internal_initmod_ptx_compute_35_ll[];
extern "C" const int halide_internal_initmod_ptx_compute_35_ll_length;

namespace stride0 {
namespace {

/// Later cards compile this PTX when they load it.
struct Architecture {
  const char* processor;
  const char* ptx_version;
};
constexpr Architecture oldest = {"sm_70", "+ptx63"};
constexpr Architecture newer = {"sm_80", "+ptx70"};

bool has_a_newer_instruction(const llvm::Instruction& instruction) {
  const auto* const call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  return instruction.getType()->isBFloatTy() ||
         (call != nullptr && (call->getIntrinsicID() == llvm::Intrinsic::maximum || call->getIntrinsicID() == llvm::Intrinsic::minimum));
}

std::unique_ptr<llvm::TargetMachine> machine_for(const llvm::Module& module, Architecture architecture) {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(back_end(module.getTargetTriple()).createTargetMachine(module.getTargetTriple(), architecture.processor, architecture.ptx_version, options, {}));
}

void link_math_library(llvm::Module& module) {
  std::vector<std::string> called;
  for (const llvm::Function& function : module)
    if (function.getName().starts_with("__nv_")) called.push_back(function.getName().str());
  if (called.empty()) return;
  const llvm::StringRef bitcode(halide_internal_initmod_ptx_compute_35_ll,
                                halide_internal_initmod_ptx_compute_35_ll_length);
  std::unique_ptr<llvm::Module> library =
      llvm::cantFail(llvm::getLazyBitcodeModule({bitcode, "libdevice"}, module.getContext()));
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded))
    throw std::logic_error("cannot link the GPU's math library");
  // Its functions are long and rarely run, and a kernel has many calls of each.
  for (const std::string& name : called) {
    llvm::Function& function = *module.getFunction(name);
    if (function.isDeclaration()) throw std::logic_error("the GPU's math library lacks " + name);
    function.removeFnAttr(llvm::Attribute::AlwaysInline);
    function.addFnAttr(llvm::Attribute::NoInline);
  }
  llvm::internalizeModule(module, [](const llvm::GlobalValue& value) {
    return value.getName() == runtime::grid_entry;
  });
}

}  // namespace

std::array<std::string, 2> ptx_texts(const GridCode& code, const Halide::Internal::Stmt& body) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("kernel", context);
  module.setTargetTriple(llvm::Triple("nvptx64-nvidia-cuda"));
  const std::unique_ptr<llvm::TargetMachine> machine = machine_for(module, oldest);
  module.setDataLayout(machine->createDataLayout());
  translate_to_nvvm(code, body, module);
  if (llvm::verifyModule(module, &llvm::errs()))
    throw std::logic_error("a GPU kernel is malformed");
  link_math_library(module);
  // The driver optimises too. Nothing here makes vectors, or moves a load towards its use.
  run_passes(module, *machine,
             "nvvm-reflect,always-inline,globaldce,function(nvvm-intr-range,sroa,early-cse<memssa>,"
             "simplifycfg,instcombine<no-verify-fixpoint>,early-cse<memssa>,loop-mssa(licm),adce,"
             "simplifycfg)");
  constexpr auto as_text = llvm::CodeGenFileType::AssemblyFile;
  std::string native;
  if (llvm::any_of(llvm::instructions(module.getFunction(runtime::grid_entry)), has_a_newer_instruction))
    native = machine_code(*llvm::CloneModule(module), *machine_for(module, newer), as_text);
  const std::string portable = machine_code(module, *machine, as_text);
  return {portable, native.empty() ? portable : native};
}

}  // namespace stride0
