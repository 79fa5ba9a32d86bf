// Halide's statements as LLVM code for NVIDIA GPUs. Every float operation rounds by itself, and
// every integer one wraps. It knows only what lowering/ writes.
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <unordered_map>
#include <utility>

#include "generators/gpu/kernel_text.h"
#include "lowering/emit/grid_code.h"
#include "support/text.h"

namespace stride0 {
namespace {

using namespace Halide::Internal;
using Halide::Type;
using llvm::CmpInst;
using llvm::Instruction;

constexpr unsigned global_space = 1;
constexpr unsigned shared_space = 3;

template <typename Node>
[[noreturn]] void unknown(const Node& node) {
  throw std::logic_error(str("a GPU kernel cannot hold ", node));
}

class Translator {
 public:
  Translator(const GridCode& code, llvm::Module& module)
      : module_(module), context_(module.getContext()), ir_(context_) {
    llvm::Function& kernel =
        *llvm::Function::Create(llvm::FunctionType::get(ir_.getVoidTy(), {ir_.getPtrTy()}, false),
                                llvm::Function::ExternalLinkage, runtime::grid_entry, module);
    kernel.setCallingConv(llvm::CallingConv::PTX_Kernel);
    kernel.addFnAttr("nvvm.maxntid", str(code.most_threads()));
    // Or else ptxas spills, so that more blocks would fit.
    if (code.most_threads() >= 512 || !code.kernel().is_elementwise())
      kernel.addFnAttr("nvvm.minctasm", "1");
    kernel.setConvergent();
    const auto bytes = [&](size_t count) { return llvm::ArrayType::get(ir_.getInt8Ty(), count); };
    kernel.addParamAttr(0, llvm::Attribute::getWithByValType(context_, bytes(code.call_bytes())));
    kernel.addParamAttr(0, llvm::Attribute::getWithAlignment(context_, llvm::Align(8)));
    ir_.SetInsertPoint(llvm::BasicBlock::Create(context_, "", &kernel));

    buffers_[GridCode::call_buffer] = {kernel.getArg(0)};
    const auto address_at = [&](size_t offset) {
      return ir_.CreateLoad(ir_.getPtrTy(global_space),
                            ir_.CreateConstGEP1_64(ir_.getInt8Ty(), kernel.getArg(0), offset));
    };
    buffers_[GridCode::work_buffer] = {address_at(offsetof(runtime::GridCall, work))};
    // Neither a reduction nor a stencil runs in place.
    for (size_t i = 0; i < code.operand_count(); ++i)
      buffers_[GridCode::buffer_of(i)] = {address_at(runtime::grid_call_bytes(i)),
                                          type_of(code.type_of(i)),
                                          code.kernel().reduces() || code.kernel().is_stencil()};
    // The launch gives the size of one that has none.
    const auto share = [&](const char* name, int size) {
      auto* const shared =
          llvm::cast<llvm::GlobalVariable>(module.getOrInsertGlobal(name, bytes(size), [&] {
            return new llvm::GlobalVariable(
                module, bytes(size), false,
                size > 0 ? llvm::GlobalValue::InternalLinkage : llvm::GlobalValue::ExternalLinkage,
                size > 0 ? llvm::UndefValue::get(bytes(size)) : nullptr, str("stride0_", name),
                nullptr, llvm::GlobalValue::NotThreadLocal, shared_space);
          }));
      shared->setAlignment(llvm::Align(16));
      buffers_[name] = {shared};
    };
    if (code.shared_bytes() > 0) share(GridCode::shared_buffer, code.shared_bytes());
    share(GridCode::spare_buffer, 0);
    values_[GridCode::spare_bytes_variable] =
        ir_.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_dynamic_smem_size, {});
    values_[GridCode::thread_variable] =
        ir_.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x, {});
    values_[GridCode::block_variable] =
        ir_.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x, {});
  }

  void translate(const Stmt& body) {
    run(body);
    ir_.CreateRetVoid();
  }

 private:
  struct Buffer {
    llvm::Value* address;
    llvm::Type* element = nullptr;  // that an index counts; null: the one that is accessed
    bool is_constant = false;       // as far as it is read
  };

  llvm::Type* type_of(Type type) {
    llvm::Type* scalar = ir_.getIntNTy(type.bits());
    if (type.is_float())
      scalar = type.bits() == 16 ? ir_.getHalfTy()
                                 : (type.bits() == 32 ? ir_.getFloatTy() : ir_.getDoubleTy());
    return type.is_scalar() ? scalar : llvm::FixedVectorType::get(scalar, type.lanes());
  }

  llvm::BasicBlock* new_block() {
    return llvm::BasicBlock::Create(context_, "", ir_.GetInsertBlock()->getParent());
  }

  /// Gives the blocks in which the two sides ended.
  std::array<llvm::BasicBlock*, 2> branch(const Expr& condition, bool is_rare,
                                          const std::function<void(int side)>& write_side) {
    llvm::Value* const taken = value(condition);
    std::array<llvm::BasicBlock*, 2> sides = {new_block(), new_block()};
    llvm::BasicBlock* const after = new_block();
    ir_.CreateCondBr(taken, sides[0], sides[1],
                     is_rare ? llvm::MDBuilder(context_).createUnlikelyBranchWeights() : nullptr);
    for (const int side : {0, 1}) {
      ir_.SetInsertPoint(sides[side]);
      write_side(side);
      sides[side] = ir_.GetInsertBlock();
      ir_.CreateBr(after);
    }
    ir_.SetInsertPoint(after);
    return sides;
  }

  void run(Stmt next) {
    // Statements names everything differently, so nothing goes out of scope.
    while (next.defined()) {
      const Stmt statement = std::exchange(next, {});
      if (const auto* const let = statement.as<LetStmt>()) {
        values_[let->name] = value(let->value);
        next = let->body;
      } else if (const auto* const block = statement.as<Block>()) {
        run(block->first);
        next = block->rest;
      } else if (const auto* const local = statement.as<Allocate>()) {
        buffers_[local->name] = {ir_.CreateAlloca(type_of(local->type), value(local->extents[0]))};
        next = local->body;
      } else if (const auto* const choice = statement.as<IfThenElse>()) {
        branch(choice->condition, false,
               [&](int side) { run(side == 0 ? choice->then_case : choice->else_case); });
      } else if (const auto* const store = statement.as<Store>()) {
        const Type type = store->value.type();
        llvm::Value* const stored = value(store->value);
        ir_.CreateAlignedStore(stored, address(store->name, store->index, type), alignment(type));
      } else if (const auto* const loop = statement.as<For>()) {
        repeat(*loop);
      } else if (const auto* const evaluated = statement.as<Evaluate>()) {
        value(evaluated->value);
      } else if (statement.as<Free>() == nullptr) {
        unknown(statement);
      }
    }
  }

  void repeat(const For& loop) {
    llvm::Value* const count = value(loop.extent);
    llvm::BasicBlock* const before = ir_.GetInsertBlock();
    llvm::BasicBlock* const body = new_block();
    llvm::BasicBlock* const after = new_block();
    ir_.CreateCondBr(ir_.CreateIsNotNull(count), body, after);
    ir_.SetInsertPoint(body);
    llvm::PHINode* const turn = ir_.CreatePHI(ir_.getInt32Ty(), 2);
    turn->addIncoming(ir_.getInt32(0), before);
    values_[loop.name] = turn;
    run(loop.body);
    llvm::Value* const next = ir_.CreateAdd(turn, ir_.getInt32(1));
    turn->addIncoming(next, ir_.GetInsertBlock());
    llvm::Value* const again = std::exchange(again_, nullptr);
    ir_.CreateCondBr(again != nullptr ? again : ir_.CreateICmpULT(next, count), body, after);
    ir_.SetInsertPoint(after);
  }

  static llvm::Align alignment(Type type) {
    return llvm::Align(uint64_t(type.bytes()) * type.lanes());
  }

  llvm::Value* address(const std::string& name, const Expr& index, Type type) {
    const Buffer& buffer = buffers_.at(name);
    const auto* const ramp = index.as<Ramp>();
    return ir_.CreateGEP(buffer.element != nullptr ? buffer.element : type_of(type), buffer.address,
                         value(ramp != nullptr ? ramp->base : index));
  }

  llvm::Value* load(const Load& op) {
    llvm::LoadInst* const loaded = ir_.CreateAlignedLoad(
        type_of(op.type), address(op.name, op.index, op.type), alignment(op.type));
    if (buffers_.at(op.name).is_constant)
      loaded->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(context_, {}));
    return loaded;
  }

  llvm::Value* convert(const Cast& op) {
    const Type from = op.value.type();
    llvm::Value* const operand = value(op.value);
    if (op.type.is_bool()) unknown(Expr(&op));
    return ir_.CreateCast(
        llvm::CastInst::getCastOpcode(operand, from.is_int(), type_of(op.type), op.type.is_int()),
        operand, type_of(op.type));
  }

  llvm::Value* shuffle(const Shuffle& op) {
    if (op.is_extract_element())
      return ir_.CreateExtractElement(value(op.vectors[0]), op.indices[0]);
    llvm::Value* vector = llvm::PoisonValue::get(type_of(op.type));
    for (size_t lane = 0; lane < op.vectors.size(); ++lane)
      vector = ir_.CreateInsertElement(vector, value(op.vectors[lane]), lane);
    return vector;
  }

  /// Takes the choice for the operands' type: a float, a signed or an unsigned one.
  template <typename Choice>
  static Choice by_type(const Expr& operand, Choice on_floats, Choice on_signed, Choice others) {
    return operand.type().is_float() ? on_floats : (operand.type().is_int() ? on_signed : others);
  }

  llvm::Value* binary(IRNodeType operation, const Expr& a, const Expr& b) {
    llvm::Value* const x = value(a);
    llvm::Value* const y = value(b);
    const auto arithmetic = [&](auto... choices) {
      return ir_.CreateBinOp(by_type(a, choices...), x, y);
    };
    const auto compare = [&](auto... choices) {
      return ir_.CreateCmp(by_type(a, choices...), x, y);
    };
    const auto less = [&] {
      return compare(CmpInst::FCMP_OLT, CmpInst::ICMP_SLT, CmpInst::ICMP_ULT);
    };
    const auto at_most = [&] {
      return compare(CmpInst::FCMP_OLE, CmpInst::ICMP_SLE, CmpInst::ICMP_ULE);
    };
    const auto equal = [&] {
      return compare(CmpInst::FCMP_OEQ, CmpInst::ICMP_EQ, CmpInst::ICMP_EQ);
    };
    switch (operation) {
      case IRNodeType::Add:
        return arithmetic(Instruction::FAdd, Instruction::Add, Instruction::Add);
      case IRNodeType::Sub:
        return arithmetic(Instruction::FSub, Instruction::Sub, Instruction::Sub);
      case IRNodeType::Mul:
        return arithmetic(Instruction::FMul, Instruction::Mul, Instruction::Mul);
      case IRNodeType::Div:
        return arithmetic(Instruction::FDiv, Instruction::SDiv, Instruction::UDiv);
      case IRNodeType::Mod:
        return arithmetic(Instruction::FRem, Instruction::SRem, Instruction::URem);
      case IRNodeType::Min: return ir_.CreateSelect(less(), x, y);
      case IRNodeType::Max: return ir_.CreateSelect(less(), y, x);
      case IRNodeType::EQ: return equal();
      case IRNodeType::NE: return ir_.CreateNot(equal());
      case IRNodeType::LT: return less();
      case IRNodeType::LE: return at_most();
      case IRNodeType::And: return ir_.CreateAnd(x, y);
      default: return ir_.CreateOr(x, y);
    }
  }

  llvm::Value* call_intrinsic(const Call& op) {
    static const std::map<std::string, IRNodeType> operators = {
        {"strict_add", IRNodeType::Add},       {"strict_sub", IRNodeType::Sub},
        {"strict_mul", IRNodeType::Mul},       {"strict_div", IRNodeType::Div},
        {"strict_lt", IRNodeType::LT},         {"strict_eq", IRNodeType::EQ},
        {"bitwise_and", IRNodeType::And},      {"bitwise_or", IRNodeType::Or},
        {"div_round_to_zero", IRNodeType::Div}};
    const std::vector<Expr>& arguments = op.args;
    if (const auto found = operators.find(op.name); found != operators.end())
      return binary(found->second, arguments[0], arguments[1]);
    if (op.is_intrinsic(Call::gpu_thread_barrier))
      return ir_.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all,
                                 {ir_.getInt32(0)});
    if (op.is_intrinsic(Call::if_then_else)) {
      llvm::Value* sides[2];
      const auto ends =
          branch(arguments[0], true, [&](int side) { sides[side] = value(arguments[1 + side]); });
      llvm::PHINode* const either = ir_.CreatePHI(type_of(op.type), 2);
      for (const int side : {0, 1}) either->addIncoming(sides[side], ends[side]);
      return either;
    }
    llvm::Value* const a = value(arguments[0]);
    if (op.is_intrinsic(Call::popcount)) return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, a);
    if (op.is_intrinsic(Call::count_leading_zeros))
      return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::ctlz, a, ir_.getFalse());
    if (op.is_intrinsic(Call::bitwise_xor)) return ir_.CreateXor(a, value(arguments[1]));
    if (op.is_intrinsic(Call::bitwise_not)) return ir_.CreateNot(a);
    // Halide takes a negative count to shift the other way.
    const bool shifts = op.is_intrinsic(Call::shift_left) || op.is_intrinsic(Call::shift_right);
    if (!shifts || (arguments[1].type().is_int() && as_const_int(arguments[1]).value_or(-1) < 0))
      unknown(Expr(&op));
    const auto right = op.type.is_int() ? Instruction::AShr : Instruction::LShr;
    return ir_.CreateBinOp(op.is_intrinsic(Call::shift_left) ? Instruction::Shl : right, a,
                           value(arguments[1]));
  }

  llvm::Value* atomic(const Call& op) {
    using Atomic = llvm::AtomicRMWInst;
    static const std::map<std::string, Atomic::BinOp> operators = {{"add", Atomic::Add},
                                                                   {"minimum", Atomic::UMin},
                                                                   {"maximum", Atomic::UMax},
                                                                   {"minimum_signed", Atomic::Min},
                                                                   {"maximum_signed", Atomic::Max},
                                                                   {"and", Atomic::And},
                                                                   {"or", Atomic::Or},
                                                                   {"xor", Atomic::Xor}};
    llvm::Value* const place = address(op.args[0].as<Variable>()->name, op.args[1], op.type);
    return ir_.CreateAtomicRMW(operators.at(op.name.substr(std::strlen(GridCode::atomic_prefix))),
                               place, value(op.args[2]), alignment(op.type),
                               llvm::AtomicOrdering::Monotonic);
  }

  llvm::Value* call(const Call& op) {
    if (op.is_intrinsic()) return call_intrinsic(op);
    if (op.name == again_function) return again_ = ir_.CreateIsNotNull(value(op.args[0]));
    if (op.name.starts_with(GridCode::atomic_prefix)) return atomic(op);
    if (const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(op.name);
        id == llvm::Intrinsic::nvvm_bar_warp_sync)
      return ir_.CreateIntrinsic(id, {value(op.args[0])});
    llvm::SmallVector<llvm::Value*> arguments;
    llvm::SmallVector<llvm::Type*> types;
    for (const Expr& argument : op.args)
      types.push_back(arguments.emplace_back(value(argument))->getType());
    llvm::CallInst* const made =
        ir_.CreateCall(module_.getOrInsertFunction(
                           op.name, llvm::FunctionType::get(type_of(op.type), types, false)),
                       arguments);
    if (op.is_pure()) {
      made->setDoesNotAccessMemory();
      made->setDoesNotThrow();
      made->addFnAttr(llvm::Attribute::WillReturn);
    }
    return made;
  }

  llvm::Value* let(const Let& op) {
    llvm::Value* const own = value(op.value);
    llvm::Value* const hidden = std::exchange(values_[op.name], own);
    llvm::Value* const result = value(op.body);
    values_[op.name] = hidden;
    return result;
  }

  template <typename... Nodes>
  llvm::Value* as_binary(const Expr& expression) {
    llvm::Value* result = nullptr;
    const auto attempt = [&](const auto* op) {
      if (op != nullptr) result = binary(op->node_type, op->a, op->b);
    };
    (attempt(expression.as<Nodes>()), ...);
    return result;
  }

  llvm::Value* value(const Expr& e) {
    if (const auto* const op = e.as<Variable>()) return values_.at(op->name);
    if (const auto* const op = e.as<IntImm>())
      return llvm::ConstantInt::getSigned(type_of(e.type()), op->value);
    if (const auto* const op = e.as<UIntImm>())
      return llvm::ConstantInt::get(type_of(e.type()), op->value);
    if (const auto* const op = e.as<FloatImm>())
      return llvm::ConstantFP::get(type_of(e.type()), op->value);
    if (const auto* const op = e.as<Reinterpret>())
      return ir_.CreateBitCast(value(op->value), type_of(e.type()));
    if (const auto* const op = e.as<Cast>()) return convert(*op);
    if (const auto* const op = e.as<Call>()) return call(*op);
    if (const auto* const op = e.as<Let>()) return let(*op);
    if (const auto* const op = e.as<Load>()) return load(*op);
    if (const auto* const op = e.as<Shuffle>()) return shuffle(*op);
    if (const auto* const op = e.as<Not>()) return ir_.CreateNot(value(op->a));
    if (const auto* const op = e.as<GT>()) return binary(IRNodeType::LT, op->b, op->a);
    if (const auto* const op = e.as<GE>()) return binary(IRNodeType::LE, op->b, op->a);
    if (const auto* const op = e.as<Select>()) {
      llvm::Value* const condition = value(op->condition);
      llvm::Value* const chosen = value(op->true_value);
      return ir_.CreateSelect(condition, chosen, value(op->false_value));
    }
    // Halide's own division of signed integers rounds down.
    const bool divides = e.as<Div>() != nullptr || e.as<Mod>() != nullptr;
    llvm::Value* const result =
        as_binary<Add, Sub, Mul, Div, Mod, Min, Max, EQ, NE, LT, LE, And, Or>(e);
    if (result == nullptr || (divides && e.type().is_int())) unknown(e);
    return result;
  }

  llvm::Module& module_;
  llvm::LLVMContext& context_;
  llvm::IRBuilder<> ir_;
  std::unordered_map<std::string, llvm::Value*> values_;
  std::unordered_map<std::string, Buffer> buffers_;
  llvm::Value* again_ = nullptr;  // the condition of the loop that is about to end
};

}  // namespace

void translate_to_nvvm(const GridCode& code, const Stmt& body, llvm::Module& module) {
  Translator(code, module).translate(body);
}

}  // namespace stride0
