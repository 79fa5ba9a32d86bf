#include "generators/doubled_bytes.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

namespace stride0 {

void rewrite_doubled_bytes(llvm::Module& module) {
  using namespace llvm::PatternMatch;
  for (llvm::Function& function : module) {
    for (llvm::Instruction& own : llvm::make_early_inc_range(llvm::instructions(function))) {
      auto* const bytes = llvm::dyn_cast<llvm::FixedVectorType>(own.getType());
      if (bytes == nullptr || bytes->getScalarSizeInBits() != 8 ||
          bytes->getNumElements() % 64 != 0)
        continue;
      llvm::Value* operand = nullptr;
      const bool negates = match(&own, m_Mul(m_Value(operand), m_SpecificInt(0xFE)));
      if (!negates && !match(&own, m_Shl(m_Value(operand), m_One())) &&
          !match(&own, m_Add(m_Value(operand), m_Deferred(operand))))
        continue;
      llvm::IRBuilder<> code(&own);
      auto* const pairs =
          llvm::FixedVectorType::get(code.getInt16Ty(), bytes->getNumElements() / 2);
      llvm::Value* const doubled = code.CreateBitCast(
          code.CreateAnd(code.CreateShl(code.CreateBitCast(operand, pairs), 1), 0xFEFE), bytes);
      own.replaceAllUsesWith(negates ? code.CreateNeg(doubled) : doubled);
      own.eraseFromParent();
    }
  }
}

}  // namespace stride0
