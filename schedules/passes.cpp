#include "schedules/passes.h"

#include <cmath>

#include "lowering/math/opaque.h"

namespace stride0 {
namespace {

using namespace Halide;
using namespace Halide::Internal;

class UnwrapOpaque : public IRMutator {
  using IRMutator::visit;

  Expr visit(const Call* op) override {
    return op->name == opaque_intrinsic ? mutate(op->args.back()) : IRMutator::visit(op);
  }
};

/// Halide refuses to divide by a constant zero, even in floats. The product with infinity is the
/// same.
class DivideByZero : public IRMutator {
  using IRMutator::visit;

  Expr visit(const Call* op) override {
    Expr mutated = IRMutator::visit(op);
    const Call* division = Call::as_intrinsic(mutated, {Call::strict_div});
    if (division == nullptr || !is_const_zero(division->args[1])) return mutated;
    const double infinity = std::copysign(INFINITY, as_const_float(division->args[1]).value());
    return Call::make(op->type, Call::strict_mul,
                      {division->args[0], make_const(op->type, infinity)}, Call::PureIntrinsic);
  }
};

/// Halide turns a branch on a vector into one for each lane. This takes one for the whole vector.
class BranchOnAnyLane : public IRMutator {
  using IRMutator::visit;

  Expr visit(const Call* op) override {
    Expr mutated = IRMutator::visit(op);
    const Call* branch = Call::as_intrinsic(mutated, {Call::if_then_else});
    if (branch == nullptr || branch->args.size() != 3 || branch->args[0].type().is_scalar())
      return mutated;
    const std::string condition_name = unique_name('c');
    const std::string usual_name = unique_name('u');
    const Expr condition = Variable::make(branch->args[0].type(), condition_name);
    const Expr usual = Variable::make(op->type, usual_name);
    const Expr any = VectorReduce::make(VectorReduce::Or, condition, 1);
    const Expr result =
        Call::make(op->type, Call::if_then_else,
                   {any, select(condition, branch->args[1], usual), usual}, Call::PureIntrinsic);
    return Let::make(condition_name, branch->args[0],
                     Let::make(usual_name, branch->args[2], result));
  }
};

/// Halide would call an LLVM intrinsic once for each lane. This hands it whole vectors in memory,
/// for generators/vector_calls.cpp to take up.
class CallOnWholeVectors : public IRMutator {
  using IRMutator::visit;

  Expr visit(const Call* op) override {
    Expr mutated = IRMutator::visit(op);
    const int lanes = op->type.lanes();
    if (lanes == 1 || !op->name.starts_with("llvm.")) return mutated;
    const Expr operands =
        Call::make(Handle(), Call::make_struct, mutated.as<Call>()->args, Call::Intrinsic);
    const std::string result = unique_name('m');
    return Let::make(
        result,
        Call::make(Handle(), vector_call_prefix + op->name, {operands, lanes}, Call::Extern),
        Load::make(op->type, result, Ramp::make(0, 1, lanes), {}, {}, const_true(lanes), {}));
  }
};

/// Halide lifts arithmetic on constants out of a GPU kernel, to a host that lacks the GPU's
/// instructions and math library. This puts it back.
class KeepFloatsOnDevice : public IRMutator {
  using IRMutator::visit;

  class FindFloat : public IRGraphVisitor {
   public:
    using IRGraphVisitor::include;
    void include(const Expr& value) override {
      found |= value.type().is_float();
      IRGraphVisitor::include(value);
    }
    bool found = false;
  };

  Stmt visit(const LetStmt* op) override {
    FindFloat floats;
    floats.include(op->value);
    if (!floats.found && !expr_uses_vars(op->value, names_)) return IRMutator::visit(op);
    const ScopedBinding<> binding(names_, op->name);
    lifted_.push_back(op);
    Stmt body = mutate(op->body);
    lifted_.pop_back();
    return body;
  }

  Stmt visit(const For* op) override {
    if (!is_gpu(op->for_type)) return IRMutator::visit(op);
    Stmt body = op->body;
    for (auto let = lifted_.rbegin(); let != lifted_.rend(); ++let)
      body = LetStmt::make((*let)->name, (*let)->value, body);
    return For::make(op->name, op->min, op->extent, op->for_type, op->partition_policy,
                     op->device_api, body);
  }

  Scope<> names_;
  std::vector<const LetStmt*> lifted_;
};

/// GPUs divide slowly. A fused index is divided by extents that the host knows, so the host
/// computes their reciprocals. Indices are never negative.
class DivideByReciprocal : public IRMutator {
  using IRMutator::visit;

  Stmt visit(const For* op) override {
    const bool outermost = !in_kernel_ && is_gpu(op->for_type);
    const ScopedValue<bool> inside(in_kernel_, in_kernel_ || outermost);
    if (in_kernel_) varying_.push(op->name);
    Stmt loop = IRMutator::visit(op);
    if (!outermost) return loop;
    for (const auto& [divisor, name] : divisors_) {
      const Expr positive = cast<uint32_t>(max(divisor, 1));
      const Expr shift = Expr(32U) - count_leading_zeros(positive - 1);
      const Expr multiplier = (Expr(uint64_t{1}) << (shift + 31)) / cast<uint64_t>(positive) + 1;
      loop = LetStmt::make(name + ".shift", shift,
                           LetStmt::make(name + ".multiplier", cast<uint32_t>(multiplier), loop));
    }
    divisors_.clear();
    return loop;
  }

  template <typename LetNode>
  void note(const LetNode* op) {
    if (!in_kernel_) return;
    if (op->value.type() == Int(32) && is_pure(op->value) && !expr_uses_vars(op->value, varying_)) {
      uniform_[op->name] = substitute(uniform_, op->value);
    } else {
      varying_.push(op->name);
    }
  }
  Stmt visit(const LetStmt* op) override {
    note(op);
    return IRMutator::visit(op);
  }
  Expr visit(const Let* op) override {
    note(op);
    return IRMutator::visit(op);
  }

  /// Undefined if the division is not of that kind.
  Expr quotient(const Expr& a, const Expr& b) {
    if (!in_kernel_ || a.type() != Int(32) || is_const(b) || expr_uses_vars(b, varying_)) return {};
    const std::string& name =
        divisors_.try_emplace(substitute(uniform_, b), unique_name('r')).first->second;
    const Expr product = cast<uint64_t>(reinterpret<uint32_t>(mutate(a)) << 1) *
                         cast<uint64_t>(Variable::make(UInt(32), name + ".multiplier"));
    return reinterpret<int32_t>(cast<uint32_t>(product >> 32) >>
                                Variable::make(UInt(32), name + ".shift"));
  }
  Expr visit(const Div* op) override {
    const Expr result = quotient(op->a, op->b);
    return result.defined() ? result : IRMutator::visit(op);
  }
  Expr visit(const Mod* op) override {
    const Expr result = quotient(op->a, op->b);
    return result.defined() ? mutate(op->a) - result * op->b : IRMutator::visit(op);
  }

  bool in_kernel_ = false;
  Scope<> varying_;
  std::map<std::string, Expr> uniform_;
  std::map<Expr, std::string, IRDeepCompare> divisors_;
};

}  // namespace

Stmt run_lowering_passes(const Stmt& code) {
  const Stmt plain = DivideByZero().mutate(UnwrapOpaque().mutate(code));
  return CallOnWholeVectors().mutate(BranchOnAnyLane().mutate(plain));
}

void add_lowering_passes(Pipeline& pipeline, const Target& target) {
  // NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): the pipeline owns them
  pipeline.add_custom_lowering_pass(new UnwrapOpaque);
  pipeline.add_custom_lowering_pass(new DivideByZero);
  pipeline.add_custom_lowering_pass(new BranchOnAnyLane);
  if (target.has_gpu_feature()) {
    pipeline.add_custom_lowering_pass(new KeepFloatsOnDevice);
    pipeline.add_custom_lowering_pass(new DivideByReciprocal);
  }
  // NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)
}

}  // namespace stride0
