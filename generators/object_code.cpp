#include "generators/object_code.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <stdexcept>

#include "generators/doubled_bytes.h"
#include "generators/llvm_tools.h"
#include "generators/open_loops.h"
#include "generators/routine_code.h"
#include "generators/transfer_code.h"
#include "generators/vector_calls.h"

namespace stride0 {
namespace {

/// A short loop runs at half speed across two cache lines, so it must lie as it did when tuned.
constexpr uint64_t function_alignment = 64;
/// The nests have their vectors and are unrolled already. These take their values into registers,
/// and out of the loops.
constexpr const char* routine_passes =
    "always-inline,globaldce,function(sroa<modify-cfg>,early-cse<memssa>,simplifycfg,"
    "instcombine<no-verify-fixpoint>,sroa<modify-cfg>,jump-threading,correlated-propagation,"
    "simplifycfg,loop-mssa(loop-rotate,licm,simple-loop-unswitch),simplifycfg,"
    "instcombine<no-verify-fixpoint>,loop(indvars,loop-deletion),gvn,sccp,memcpyopt,dse,"
    "vector-combine,instcombine<no-verify-fixpoint>,loop-mssa(licm),adce,simplifycfg)";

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

std::string generate(std::string_view bitcode, const KernelEntry& kernel,
                     llvm::CodeGenFileType form) {
  llvm::LLVMContext context;
  auto parsed = llvm::parseBitcodeFile(llvm::MemoryBufferRef(bitcode, "kernel"), context);
  if (!parsed) fail(llvm::toString(parsed.takeError()));
  llvm::Module& module = **parsed;
  const std::unique_ptr<llvm::TargetMachine> machine = machine_for(module);
  module.setDataLayout(machine->createDataLayout());
  const bool had_loops = open_loops(module);
  const bool had_stand_ins = replace_vector_calls(module) || had_loops;
  if (kernel.routine != nullptr) {
    // Halide has had LLVM make vectors of them.
    for (size_t i = 0; i < kernel.routine->nests.size(); ++i)
      if (kernel.routine->nests[i].is_scalar())
        run_passes(*module.getFunction(nest_symbol(i)), *machine, "scalarizer<load-store>");
    add_routine_code(module, *kernel.routine, kernel.symbol);
    run_passes(module, *machine, routine_passes);
  } else if (had_stand_ins) {
    // Takes values back into registers, and does what the stand-ins kept Halide from doing.
    run_passes(
        module, *machine,
        "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,loop-mssa(licm),adce)");
  }
  if (module.getTargetTriple().isX86()) rewrite_doubled_bytes(module);
  if (kernel.routine == nullptr && kernel.has_transfers)
    add_transfer_code(*module.getFunction(kernel.symbol));
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr("probe-stack", "inline-asm");
    // Only then does LLVM align the vectors that it spills. One across two pages halves the speed.
    if (module.getTargetTriple().isX86()) function.addFnAttr("frame-pointer", "all");
    function.setAlignment(llvm::Align(function_alignment));
  }
  return machine_code(module, *machine, form);
}

}  // namespace

std::string object_code(std::string_view bitcode, const KernelEntry& kernel) {
  return generate(bitcode, kernel, llvm::CodeGenFileType::ObjectFile);
}

std::string object_with_texts(const std::string& function, std::span<const std::string> texts,
                              bool arm) {
  llvm::LLVMContext context;
  llvm::Module module("text", context);
  module.setTargetTriple(
      llvm::Triple(arm ? "aarch64-unknown-linux-gnu" : "x86_64-unknown-linux-gnu"));
  const std::unique_ptr<llvm::TargetMachine> machine = machine_for(module);
  module.setDataLayout(machine->createDataLayout());
  llvm::IRBuilder<> code(context);
  llvm::Function* const giver =
      llvm::Function::Create(llvm::FunctionType::get(code.getInt32Ty(), {code.getPtrTy()}, false),
                             llvm::Function::ExternalLinkage, function, module);
  code.SetInsertPoint(llvm::BasicBlock::Create(context, "", giver));
  llvm::Value* latest = nullptr;
  for (size_t i = 0; i < texts.size(); ++i) {
    if (i == 0 || texts[i] != texts[i - 1]) latest = code.CreateGlobalString(texts[i]);
    code.CreateStore(latest, code.CreateConstGEP1_64(code.getPtrTy(), giver->getArg(0), i));
  }
  code.CreateRet(code.getInt32(0));
  return machine_code(module, *machine, llvm::CodeGenFileType::ObjectFile);
}

std::string assembly_code(std::string_view bitcode, const KernelEntry& kernel) {
  return generate(bitcode, kernel, llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace stride0
