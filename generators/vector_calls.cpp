#include "generators/vector_calls.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/Passes/PassBuilder.h>

#include "schedules/passes.h"

namespace stride0 {
namespace {

/// `name` is that of the scalar intrinsic.
void replace(llvm::CallInst& call, llvm::StringRef name) {
  llvm::IRBuilder<> code(&call);
  const llvm::Intrinsic::ID intrinsic = llvm::Intrinsic::lookupIntrinsicID(name);
  llvm::Type* const type = llvm::FixedVectorType::get(
      name.ends_with("f64") ? code.getDoubleTy() : code.getFloatTy(),
      llvm::cast<llvm::ConstantInt>(call.getArgOperand(1))->getZExtValue());
  llvm::Value* const memory = call.getArgOperand(0);
  llvm::SmallVector<llvm::Value*> operands(
      llvm::Intrinsic::getType(call.getContext(), intrinsic, {type})->getNumParams());
  for (size_t i = 0; i < operands.size(); ++i)
    operands[i] =
        code.CreateAlignedLoad(type, code.CreateConstGEP1_64(type, memory, i), llvm::Align(1));
  code.CreateAlignedStore(code.CreateIntrinsic(intrinsic, {type}, operands), memory,
                          llvm::Align(1));
  call.replaceAllUsesWith(memory);
  call.eraseFromParent();
}

/// Takes the operands back into registers, and does what the stand-ins kept Halide from doing.
void tidy(llvm::Module& module, llvm::TargetMachine& machine) {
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
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(
      passes,
      "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,loop-mssa(licm),adce)"));
  passes.run(module, modules);
}

}  // namespace

void replace_vector_calls(llvm::Module& module, llvm::TargetMachine& machine) {
  bool found = false;
  for (llvm::Function& function : llvm::make_early_inc_range(module)) {
    llvm::StringRef name = function.getName();
    if (!name.consume_front(vector_call_prefix)) continue;
    while (!function.use_empty()) replace(*llvm::cast<llvm::CallInst>(function.user_back()), name);
    function.eraseFromParent();
    found = true;
  }
  if (found) tidy(module, machine);
}

}  // namespace stride0
