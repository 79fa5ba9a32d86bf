#include "generators/transfer_code.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include "runtime/abi/transfers.h"

namespace stride0 {
namespace {

using runtime::StreamingStore;
using runtime::TransferQueue;
using runtime::Transfers;

constexpr int line_bytes = 64;

/// The end of one iteration of a loop.
struct Iteration {
  llvm::Instruction* branch;
  int64_t length;  // in instructions, roughly
};

/// Of the loop without those inside it. 0 unless it works on vectors.
int64_t length_of(const llvm::Loop& loop, const llvm::LoopInfo& loops) {
  int64_t length = 0;
  for (const llvm::BasicBlock* block : loop.blocks()) {
    if (loops.getLoopFor(block) != &loop) continue;
    for (const llvm::Instruction& instruction : *block)
      if (instruction.getType()->isVectorTy() && !llvm::isa<llvm::BitCastInst>(instruction))
        length += llvm::divideCeil(instruction.getType()->getPrimitiveSizeInBits(), 8 * line_bytes);
      else if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction))
        length += store->getValueOperand()->getType()->getPrimitiveSizeInBits() / 8 / line_bytes;
  }
  return length;
}

std::vector<Iteration> iterations_in(llvm::Function& kernel) {
  // An outer loop may only set up the inner one.
  constexpr int64_t shortest_outer_loop = 16;
  const llvm::LoopInfo loops{llvm::DominatorTree(kernel)};
  std::vector<Iteration> iterations;
  for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
    const int64_t length = length_of(*loop, loops);
    if (loop->getLoopLatch() != nullptr &&
        length >= (loop->isInnermost() ? 1 : shortest_outer_loop))
      iterations.push_back({loop->getLoopLatch()->getTerminator(), length});
  }
  return iterations;
}

class Writer {
 public:
  explicit Writer(llvm::Function& kernel) : kernel_(kernel), code_(kernel.getContext()) {}

  void write() {
    const std::vector<Iteration> iterations = iterations_in(kernel_);
    const auto credits = {write_queue(iterations, offsetof(Transfers, fetches), &Writer::fetch),
                          write_queue(iterations, offsetof(Transfers, stores), &Writer::store)};
    llvm::DominatorTree tree(kernel_);
    llvm::PromoteMemToReg(credits, tree);
  }

  /// Has the kernel call `twin` in its place when it is given transfers.
  void hand_over_to(llvm::Function& twin) {
    code_.SetInsertPoint(kernel_.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    llvm::Instruction* const end = llvm::SplitBlockAndInsertIfThen(
        code_.CreateIsNotNull(transfers()), code_.GetInsertPoint(), true);
    code_.SetInsertPoint(end);
    const llvm::SmallVector<llvm::Value*> arguments(llvm::make_pointer_range(kernel_.args()));
    llvm::CallInst* const call = code_.CreateCall(&twin, arguments);
    call->setTailCallKind(llvm::CallInst::TCK_MustTail);
    code_.CreateRet(call);
    end->eraseFromParent();
  }

 private:
  using Transfer = void (Writer::*)(llvm::Value* list, llvm::Value* index);

  llvm::Value* at(llvm::Value* base, size_t offset) {
    return code_.CreatePtrAdd(base, code_.getInt64(offset));
  }
  llvm::Value* word(llvm::Value* address) { return code_.CreateLoad(code_.getInt64Ty(), address); }
  llvm::Value* pointer(llvm::Value* address) { return code_.CreateLoad(code_.getPtrTy(), address); }
  llvm::Value* transfers() { return kernel_.getArg(1); }

  /// Gives the variable that holds the queue's credit while the kernel runs.
  llvm::AllocaInst* write_queue(const std::vector<Iteration>& iterations, size_t offset,
                                Transfer transfer) {
    code_.SetInsertPoint(kernel_.getEntryBlock().getFirstInsertionPt());
    llvm::AllocaInst* const credit = code_.CreateAlloca(code_.getInt64Ty());
    llvm::Value* const queue = at(transfers(), offset);
    llvm::Value* const home = at(queue, offsetof(TransferQueue, credit));
    code_.CreateStore(word(home), credit);
    for (const Iteration& iteration : iterations)
      write_iteration(iteration, queue, credit, transfer);
    for (llvm::BasicBlock& block : kernel_) {
      if (!llvm::isa<llvm::ReturnInst>(block.getTerminator())) continue;
      code_.SetInsertPoint(block.getTerminator());
      code_.CreateStore(word(credit), home);
    }
    return credit;
  }

  void write_iteration(const Iteration& iteration, llvm::Value* queue, llvm::Value* credit,
                       Transfer transfer) {
    llvm::LLVMContext& context = kernel_.getContext();
    llvm::BasicBlock* const body = iteration.branch->getParent();
    // The loop's own test stays next to its branch.
    auto* test = llvm::dyn_cast<llvm::CmpInst>(iteration.branch->getOperand(0));
    if (test != nullptr && test->hasOneUse()) test->moveBefore(iteration.branch->getIterator());
    llvm::BasicBlock* const onwards =
        body->splitBasicBlock(test != nullptr && test->hasOneUse() ? test : iteration.branch);
    llvm::BasicBlock* const take = llvm::BasicBlock::Create(context, "", &kernel_);
    llvm::BasicBlock* const run = llvm::BasicBlock::Create(context, "", &kernel_);
    llvm::BasicBlock* const pay = llvm::BasicBlock::Create(context, "", &kernel_);
    const auto add_and_branch = [&](llvm::Value* amount) {
      llvm::Value* const left = code_.CreateAdd(word(credit), amount);
      code_.CreateStore(left, credit);
      code_.CreateCondBr(code_.CreateIsNeg(left), take, onwards,
                         llvm::MDBuilder(context).createUnlikelyBranchWeights());
    };
    body->getTerminator()->eraseFromParent();
    code_.SetInsertPoint(body);
    add_and_branch(code_.getInt64(-iteration.length));

    code_.SetInsertPoint(take);
    llvm::Value* const taken = word(at(queue, offsetof(TransferQueue, taken)));
    code_.CreateStore(code_.CreateAdd(taken, code_.getInt64(1)),
                      at(queue, offsetof(TransferQueue, taken)));
    code_.CreateCondBr(code_.CreateICmpSLT(taken, word(at(queue, offsetof(TransferQueue, count)))),
                       run, pay);
    code_.SetInsertPoint(run);
    (this->*transfer)(pointer(at(queue, offsetof(TransferQueue, list))), taken);
    code_.CreateBr(pay);
    code_.SetInsertPoint(pay);
    add_and_branch(word(at(queue, offsetof(TransferQueue, interval))));
  }

  void fetch(llvm::Value* list, llvm::Value* index) {
    // The first level is too small for rows that lie a power of two apart.
    constexpr int into_level_2 = 2;
    llvm::Value* const address = pointer(code_.CreateGEP(code_.getPtrTy(), list, index));
    for (int line = 0; line < runtime::transfer_bytes; line += line_bytes)
      code_.CreateIntrinsic(
          llvm::Intrinsic::prefetch, {code_.getPtrTy()},
          {at(address, line), code_.getInt32(0), code_.getInt32(into_level_2), code_.getInt32(1)});
  }

  void store(llvm::Value* list, llvm::Value* index) {
    llvm::Value* const transfer =
        code_.CreatePtrAdd(list, code_.CreateMul(index, code_.getInt64(sizeof(StreamingStore))));
    llvm::Value* const from = pointer(at(transfer, offsetof(StreamingStore, from)));
    llvm::Value* const to = pointer(at(transfer, offsetof(StreamingStore, to)));
    llvm::Type* const type = llvm::FixedVectorType::get(code_.getInt64Ty(), line_bytes / 8);
    llvm::MDNode* const around_caches =
        llvm::MDNode::get(kernel_.getContext(), llvm::ConstantAsMetadata::get(code_.getInt32(1)));
    for (int line = 0; line < runtime::transfer_bytes; line += line_bytes)
      code_
          .CreateAlignedStore(code_.CreateAlignedLoad(type, at(from, line), llvm::Align(1)),
                              at(to, line), llvm::Align(line_bytes))
          ->setMetadata(llvm::LLVMContext::MD_nontemporal, around_caches);
  }

  llvm::Function& kernel_;
  llvm::IRBuilder<> code_;
};

}  // namespace

void add_transfer_code(llvm::Function& kernel) {
  if (iterations_in(kernel).empty()) return;
  // In the cache, even the counting would cost a twentieth; so a copy of the code does it.
  llvm::ValueToValueMapTy copies;
  llvm::Function& twin = *llvm::CloneFunction(&kernel, copies);
  twin.setName(kernel.getName() + "_transfers");
  twin.setLinkage(llvm::Function::InternalLinkage);
  Writer(twin).write();
  Writer(kernel).hand_over_to(twin);
}

}  // namespace stride0
