#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/IPO/Internalize.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "generators/gpu/kernel_text.h"
#include "generators/llvm_tools.h"
#include "lowering/math/conversions.h"
#include "runtime/gpu/grid_call.h"

// NVIDIA's math library, as Halide 21 carries it.
extern "C" const char halide_internal_initmod_ptx_compute_35_ll[];
extern "C" const int halide_internal_initmod_ptx_compute_35_ll_length;

namespace stride0 {
namespace {

namespace pattern = llvm::PatternMatch;

/// Later cards compile this PTX when they load it.
struct Architecture {
  const char* processor;
  const char* ptx_version;
};
constexpr Architecture oldest = {"sm_70", "+ptx63"};
constexpr Architecture newer = {"sm_80", "+ptx70"};

bool has_newer_instructions(const llvm::Module& module) {
  return llvm::any_of(
      std::array{to_bf16_function, "llvm.maximum.f32", "llvm.minimum.f32"}, [&](const char* name) {
        return module.getFunction(name) != nullptr && !module.getFunction(name)->use_empty();
      });
}

/// The instruction that converts a pair is several times as fast as that for one value. With a 0
/// beside it, it even leaves an f32.
void write_bf16_conversions(llvm::Module& module, bool is_newer) {
  llvm::Function* const stand_in = module.getFunction(to_bf16_function);
  if (stand_in == nullptr) return;
  for (llvm::User* const user : llvm::make_early_inc_range(stand_in->users())) {
    auto* const call = llvm::cast<llvm::CallInst>(user);
    llvm::IRBuilder<> ir(call);
    llvm::Value* const value = call->getArgOperand(0);
    llvm::Value* const rounded =
        is_newer ? ir.CreateBitCast(
                       ir.CreateIntrinsic(llvm::Intrinsic::nvvm_ff2bf16x2_rn,
                                          {value, llvm::ConstantFP::getZero(value->getType())}),
                       value->getType())
                 : ir.CreateFPExt(ir.CreateFPTrunc(value, ir.getBFloatTy()), value->getType());
    // Its lower half is 0, so widening it again needs no mask.
    for (llvm::User* const bits : call->users())
      for (llvm::User* const mask : llvm::make_early_inc_range(bits->users()))
        if (pattern::match(mask, pattern::m_And(pattern::m_BitCast(pattern::m_Specific(call)),
                                                pattern::m_SpecificInt(0xFFFF0000))))
          mask->replaceAllUsesWith(bits);
    call->replaceAllUsesWith(rounded);
    call->eraseFromParent();
  }
  stand_in->eraseFromParent();
}

std::unique_ptr<llvm::TargetMachine> machine_for(const llvm::Module& module,
                                                 Architecture architecture) {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      back_end(module.getTargetTriple())
          .createTargetMachine(module.getTargetTriple(), architecture.processor,
                               architecture.ptx_version, options, {}));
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
  const auto finish = [](llvm::Module& own, bool is_newer) {
    write_bf16_conversions(own, is_newer);
    return machine_code(own, *machine_for(own, is_newer ? newer : oldest),
                        llvm::CodeGenFileType::AssemblyFile);
  };
  const std::string native =
      has_newer_instructions(module) ? finish(*llvm::CloneModule(module), true) : "";
  const std::string portable = finish(module, false);
  return {portable, native.empty() ? portable : native};
}

}  // namespace stride0
