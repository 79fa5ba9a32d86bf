#include "generators/vector_calls.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "lowering/emit/look_ups.h"
#include "schedules/passes.h"

namespace stride0 {
namespace {

unsigned constant_argument(const llvm::CallInst& call, unsigned index) {
  return llvm::cast<llvm::ConstantInt>(call.getArgOperand(index))->getZExtValue();
}

llvm::Value* load_operand(llvm::IRBuilder<>& code, llvm::CallInst& call, llvm::Type* type,
                          size_t index) {
  return code.CreateAlignedLoad(type, code.CreateConstGEP1_64(type, call.getArgOperand(0), index),
                                llvm::Align(1));
}

/// `name` is that of a scalar intrinsic for floats, or of one for a single type of vector.
llvm::Value* call_intrinsic(llvm::IRBuilder<>& code, llvm::CallInst& call, llvm::StringRef name) {
  const llvm::Intrinsic::ID intrinsic = llvm::Intrinsic::lookupIntrinsicID(name);
  llvm::SmallVector<llvm::Type*> overloads;
  if (llvm::Intrinsic::isOverloaded(intrinsic))
    overloads.push_back(
        llvm::FixedVectorType::get(name.ends_with("f64") ? code.getDoubleTy() : code.getFloatTy(),
                                   constant_argument(call, 1)));
  llvm::SmallVector<llvm::Value*> operands;
  for (llvm::Type* const type :
       llvm::Intrinsic::getType(call.getContext(), intrinsic, overloads)->params())
    operands.push_back(load_operand(code, call, type, operands.size()));
  return code.CreateIntrinsic(intrinsic, overloads, operands);
}

llvm::Value* gather(llvm::IRBuilder<>& code, llvm::CallInst& call) {
  const unsigned lanes = constant_argument(call, 1);
  llvm::Type* const element = code.getIntNTy(constant_argument(call, 2));
  llvm::Value* const indices =
      load_operand(code, call, llvm::FixedVectorType::get(code.getInt64Ty(), lanes), 0);
  return code.CreateMaskedGather(llvm::FixedVectorType::get(element, lanes),
                                 code.CreateGEP(element, call.getArgOperand(3), indices),
                                 llvm::Align(1));
}

void replace(llvm::CallInst& call, llvm::StringRef name) {
  llvm::IRBuilder<> code(&call);
  llvm::Value* const memory = call.getArgOperand(0);
  code.CreateAlignedStore(
      name == gather_function ? gather(code, call) : call_intrinsic(code, call, name), memory,
      llvm::Align(1));
  call.replaceAllUsesWith(memory);
  call.eraseFromParent();
}

/// Halide asks for lines that are dropped after one use.
void keep_prefetched_lines(llvm::Function& prefetch) {
  constexpr int in_every_cache = 3;
  for (llvm::User* const call : prefetch.users())
    call->setOperand(2, llvm::IRBuilder<>(prefetch.getContext()).getInt32(in_every_cache));
}

}  // namespace

bool replace_vector_calls(llvm::Module& module) {
  bool found = false;
  for (llvm::Function& function : llvm::make_early_inc_range(module)) {
    if (function.getIntrinsicID() == llvm::Intrinsic::prefetch) keep_prefetched_lines(function);
    llvm::StringRef name = function.getName();
    if (name != gather_function && !name.consume_front(vector_call_prefix)) continue;
    while (!function.use_empty()) replace(*llvm::cast<llvm::CallInst>(function.user_back()), name);
    function.eraseFromParent();
    found = true;
  }
  return found;
}

}  // namespace stride0
