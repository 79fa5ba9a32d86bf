#include "generators/vector_calls.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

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

}  // namespace

bool replace_vector_calls(llvm::Module& module) {
  bool found = false;
  for (llvm::Function& function : llvm::make_early_inc_range(module)) {
    llvm::StringRef name = function.getName();
    if (!name.consume_front(vector_call_prefix)) continue;
    while (!function.use_empty()) replace(*llvm::cast<llvm::CallInst>(function.user_back()), name);
    function.eraseFromParent();
    found = true;
  }
  return found;
}

}  // namespace stride0
