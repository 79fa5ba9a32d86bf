#include "generators/routine_code.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>

#include <map>
#include <utility>

#include "runtime/abi/routine_call.h"
#include "support/text.h"

namespace stride0 {
namespace {

using llvm::BasicBlock;
using runtime::RoutineCall;
using Statement = Routine::Statement;

constexpr std::uint64_t stack_alignment = 64;

void prepare_to_inline(llvm::Function& nest, size_t memories) {
  nest.setLinkage(llvm::Function::InternalLinkage);
  nest.removeFnAttr(llvm::Attribute::NoInline);
  nest.addFnAttr(llvm::Attribute::AlwaysInline);
  for (unsigned i = 0; i < memories; ++i) nest.addParamAttr(i, llvm::Attribute::NoAlias);
  // Halide tells memories apart by their names, which they may swap.
  for (llvm::Instruction& instruction : llvm::instructions(nest))
    instruction.setMetadata(llvm::LLVMContext::MD_tbaa, nullptr);
}

class Writer {
 public:
  Writer(llvm::Module& module, const Routine& routine, const std::string& symbol)
      : module_(module),
        routine_(routine),
        ir_(module.getContext()),
        function_(llvm::Function::Create(
            llvm::FunctionType::get(ir_.getInt32Ty(), {ir_.getPtrTy(), ir_.getPtrTy()}, false),
            llvm::Function::ExternalLinkage, symbol, module)),
        entry_(new_block()) {}

  void write() {
    BasicBlock* const start = new_block();
    ir_.SetInsertPoint(entry_);
    ir_.SetInsertPoint(ir_.CreateBr(start));
    cancel_ = member(offsetof(RoutineCall, cancel));
    for (const Routine::Memory& memory : routine_.memories) places_.push_back(place_for(memory));

    ir_.SetInsertPoint(start);
    for (size_t i = 0; i < places_.size(); ++i) copy(i, Direction::ToTheStack);
    write(routine_.statements);
    for (size_t i = 0; i < places_.size(); ++i)
      if (routine_.memories[i].is_written) copy(i, Direction::FromTheStack);
    ir_.CreateRet(ir_.getInt32(0));
  }

 private:
  struct Place {
    llvm::Value* own;     // on the stack, or a constant
    llvm::Value* given;   // a variable with the address from the runtime
    llvm::Value* latest;  // see nest_code.h
  };
  enum class Direction : std::uint8_t { ToTheStack, FromTheStack };

  BasicBlock* new_block() { return BasicBlock::Create(ir_.getContext(), "", function_); }
  llvm::Value* member(size_t offset) {
    return ir_.CreateLoad(ir_.getPtrTy(),
                          ir_.CreateConstGEP1_64(ir_.getInt8Ty(), function_->getArg(0), offset));
  }
  llvm::Value* entry_of(size_t list, llvm::Type* type, int64_t index) {
    return ir_.CreateLoad(type, ir_.CreateConstGEP1_64(type, member(list), index));
  }

  Place place_for(const Routine::Memory& memory) {
    Place place{};
    if (!memory.contents.empty()) {
      llvm::GlobalVariable* const constant = ir_.CreateGlobalString(memory.contents);
      constant->setAlignment(llvm::Align(stack_alignment));
      place.own = constant;
    }
    if (memory.stack_bytes > 0) {
      llvm::AllocaInst* const room =
          ir_.CreateAlloca(llvm::ArrayType::get(ir_.getInt8Ty(), memory.stack_bytes));
      room->setAlignment(llvm::Align(
          std::min(llvm::bit_ceil<std::uint64_t>(memory.stack_bytes), stack_alignment)));
      place.own = room;
    }
    if (memory.address >= 0) {
      place.given = ir_.CreateAlloca(ir_.getPtrTy());
      ir_.CreateStore(entry_of(offsetof(RoutineCall, addresses), ir_.getPtrTy(), memory.address),
                      place.given);
    }
    if (memory.keeps_latest) {
      place.latest = ir_.CreateAlloca(llvm::ArrayType::get(ir_.getInt64Ty(), 2));
      forget_latest(place);
    }
    return place;
  }

  void forget_latest(const Place& place) {
    if (place.latest != nullptr) ir_.CreateStore(ir_.getInt64(-1), place.latest);
  }

  llvm::Value* given_address(size_t memory) {
    return ir_.CreateLoad(ir_.getPtrTy(), places_[memory].given);
  }
  llvm::Value* address(size_t memory) {
    return places_[memory].own != nullptr ? places_[memory].own : given_address(memory);
  }

  /// Each is loaded once, where the function starts.
  llvm::Value* value_of(Routine::Term term) {
    if (!term.is_parameter) return ir_.getInt64(term.value);
    llvm::Value*& known = parameters_[term.value];
    if (known != nullptr) return known;
    const llvm::IRBuilderBase::InsertPointGuard guard(ir_);
    ir_.SetInsertPoint(entry_->getTerminator());
    return known = entry_of(offsetof(RoutineCall, parameters), ir_.getInt64Ty(), term.value);
  }

  void branch(
      llvm::Value* condition, llvm::function_ref<void()> then,
      llvm::function_ref<void()> otherwise = [] {}) {
    BasicBlock* const sides[] = {new_block(), new_block()};
    BasicBlock* const after = new_block();
    ir_.CreateCondBr(ir_.CreateIsNotNull(condition), sides[0], sides[1]);
    for (BasicBlock* const side : sides) {
      ir_.SetInsertPoint(side);
      side == sides[0] ? then() : otherwise();
      ir_.CreateBr(after);
    }
    ir_.SetInsertPoint(after);
  }

  void leave_unless(llvm::Value* condition, BasicBlock* exit) {
    BasicBlock* const rest = new_block();
    ir_.CreateCondBr(condition, rest, exit);
    ir_.SetInsertPoint(rest);
  }
  BasicBlock* returning(int value) {
    BasicBlock* const block = new_block();
    llvm::IRBuilder<>(block).CreateRet(ir_.getInt32(value));
    return block;
  }
  llvm::Value* holds_true(int flag) {
    return ir_.CreateIsNotNull(ir_.CreateLoad(ir_.getInt8Ty(), address(flag)));
  }

  void copy_bytes(llvm::Value* to, llvm::Value* from, int64_t bytes) {
    ir_.CreateMemCpy(to, llvm::Align(1), from, llvm::Align(1), bytes);
  }
  void copy(size_t number, Direction direction) {
    const Routine::Memory& memory = routine_.memories[number];
    if (memory.stack_bytes == 0 || memory.address < 0) return;
    branch(value_of(memory.exists), [&] {
      llvm::Value* ends[] = {places_[number].own, given_address(number)};
      if (direction == Direction::FromTheStack) std::swap(ends[0], ends[1]);
      copy_bytes(ends[0], ends[1], memory.stack_bytes);
    });
  }

  void write(const std::vector<Statement>& statements) {
    for (const Statement& statement : statements) {
      switch (statement.kind) {
        case Statement::Run: run_nest(statement.number); break;
        case Statement::Segment: run_segment(statement); break;
        case Statement::If:
          branch(
              value_of(statement.condition), [&] { write(statement.body); },
              [&] { write(statement.otherwise); });
          break;
        case Statement::Loop: write_loop(statement); break;
        case Statement::Test: leave_unless(holds_true(statement.memories[0]), loop_exit_); break;
        case Statement::Verify:
          leave_unless(holds_true(statement.memories[0]), returning(statement.number + 1));
          break;
        case Statement::Swap: swap(statement.memories[0], statement.memories[1]); break;
      }
      for (const int memory : statement.memories) forget_latest(places_[memory]);
    }
  }

  void write_loop(const Statement& loop) {
    BasicBlock* const head = new_block();
    BasicBlock* const outer_exit = std::exchange(loop_exit_, new_block());
    ir_.CreateBr(head);
    ir_.SetInsertPoint(head);
    write(loop.body);
    llvm::Value* const cancel = ir_.CreateLoad(ir_.getInt32Ty(), cancel_, /*isVolatile=*/true);
    ir_.CreateCondBr(ir_.CreateIsNull(cancel), head, returning(0));
    ir_.SetInsertPoint(std::exchange(loop_exit_, outer_exit));
  }

  void run_nest(int number) {
    const Routine::Nest& nest = routine_.nests[number];
    llvm::Function* const code = module_.getFunction(nest_symbol(number));
    std::vector<llvm::Value*> arguments;
    for (const int memory : nest.memories()) arguments.push_back(address(memory));
    for (const int memory : nest.memories())
      if (places_[memory].latest != nullptr) arguments.push_back(places_[memory].latest);
    prepare_to_inline(*code, arguments.size());
    for (const int64_t parameter : nest.parameters())
      arguments.push_back(value_of({parameter, true}));
    arguments.push_back(cancel_);
    ir_.CreateCall(code, arguments);
    for (const llvm::Attribute attribute : code->getAttributes().getFnAttrs())
      if (attribute.isStringAttribute()) function_->addFnAttr(attribute);
  }

  void run_segment(const Statement& segment) {
    for (const int memory : segment.memories) copy(memory, Direction::FromTheStack);
    ir_.CreateCall(
        llvm::FunctionType::get(ir_.getVoidTy(), {ir_.getPtrTy(), ir_.getInt64Ty()}, false),
        member(offsetof(RoutineCall, run_segment)),
        {function_->getArg(0), ir_.getInt64(segment.number)});
    for (const int memory : segment.memories) copy(memory, Direction::ToTheStack);
  }

  void swap(int a, int b) {
    const int64_t bytes = routine_.memories[a].stack_bytes;
    if (bytes == 0) {
      llvm::Value* const first = given_address(a);
      ir_.CreateStore(given_address(b), places_[a].given);
      ir_.CreateStore(first, places_[b].given);
      return;
    }
    llvm::Value* const spare = llvm::IRBuilder<>(entry_->getTerminator())
                                   .CreateAlloca(llvm::ArrayType::get(ir_.getInt8Ty(), bytes));
    copy_bytes(spare, address(a), bytes);
    copy_bytes(address(a), address(b), bytes);
    copy_bytes(address(b), spare, bytes);
  }

  llvm::Module& module_;
  const Routine& routine_;
  llvm::IRBuilder<> ir_;
  llvm::Function* function_;
  BasicBlock* entry_;
  BasicBlock* loop_exit_ = nullptr;
  llvm::Value* cancel_ = nullptr;
  std::vector<Place> places_;
  std::map<int64_t, llvm::Value*> parameters_;
};

}  // namespace

std::string nest_symbol(size_t nest) { return str("nest", nest); }

void add_routine_code(llvm::Module& module, const Routine& routine, const std::string& symbol) {
  Writer(module, routine, symbol).write();
}

}  // namespace stride0
