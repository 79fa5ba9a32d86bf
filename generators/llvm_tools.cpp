#include "generators/llvm_tools.h"

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>

#include <mutex>
#include <stdexcept>

namespace stride0 {
namespace {

template <typename Unit>
void run_on(Unit& unit, llvm::TargetMachine& machine, llvm::StringRef pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  llvm::PassManager<Unit> passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, pipeline))
    throw std::logic_error(llvm::toString(std::move(error)));
  passes.run(unit, std::get<llvm::AnalysisManager<Unit>&>(std::tie(modules, functions)));
}

}  // namespace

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
  if (target == nullptr) throw std::logic_error(error);
  return *target;
}

void run_passes(llvm::Module& module, llvm::TargetMachine& machine, llvm::StringRef pipeline) {
  run_on(module, machine, pipeline);
}

void run_passes(llvm::Function& function, llvm::TargetMachine& machine, llvm::StringRef pipeline) {
  run_on(function, machine, pipeline);
}

std::string machine_code(llvm::Module& module, llvm::TargetMachine& machine,
                         llvm::CodeGenFileType form) {
  llvm::SmallString<0> code;
  {
    llvm::raw_svector_ostream out(code);
    // Its end flushes the assembly.
    llvm::legacy::PassManager passes;
    passes.add(new llvm::TargetLibraryInfoWrapperPass(module.getTargetTriple()));
    if (machine.addPassesToEmitFile(passes, out, nullptr, form))
      throw std::logic_error("LLVM cannot write code for " + module.getTargetTriple().str());
    passes.run(module);
  }
  return std::string(code);
}

}  // namespace stride0
