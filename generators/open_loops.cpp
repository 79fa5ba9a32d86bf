#include "generators/open_loops.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "lowering/emit/statements.h"

namespace stride0 {

bool open_loops(llvm::Module& module) {
  llvm::Function* const hide = module.getFunction(hide_function);
  if (hide == nullptr) return false;
  while (!hide->use_empty()) llvm::cast<llvm::CallInst>(hide->user_back())->eraseFromParent();
  llvm::Function* const poll = module.getFunction(poll_function);
  while (poll != nullptr && !poll->use_empty()) {
    auto* const call = llvm::cast<llvm::CallInst>(poll->user_back());
    call->replaceAllUsesWith(llvm::IRBuilder<>(call).CreateLoad(
        call->getType(), call->getArgOperand(0), /*isVolatile=*/true));
    call->eraseFromParent();
  }
  llvm::Function* const again = module.getFunction(again_function);
  while (again != nullptr && !again->use_empty()) {
    auto* const call = llvm::cast<llvm::CallInst>(again->user_back());
    const llvm::DominatorTree tree(*call->getFunction());
    const llvm::LoopInfo loops(tree);
    const llvm::Loop* const loop = loops.getLoopFor(call->getParent());
    llvm::BasicBlock* const latch = loop != nullptr ? loop->getLoopLatch() : nullptr;
    if (latch == nullptr || loop->getExitingBlock() != latch ||
        !tree.dominates(call->getParent(), latch))
      throw std::logic_error("LLVM has reshaped a loop without a count");
    auto* const branch = llvm::cast<llvm::BranchInst>(latch->getTerminator());
    if (branch->getSuccessor(0) != loop->getHeader()) branch->swapSuccessors();
    branch->setCondition(llvm::IRBuilder<>(branch).CreateIsNotNull(call->getArgOperand(0)));
    call->eraseFromParent();
  }
  return true;
}

}  // namespace stride0
