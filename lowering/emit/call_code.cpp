#include "lowering/emit/call_code.h"

#include <bit>

namespace stride0 {
namespace {

using namespace Halide;
using namespace Halide::Internal;
using runtime::KernelCall;

constexpr const char* call_argument = "call";

/// Answers what a pipeline asks of its buffers from a KernelCall.
class ReadBuffers : public IRMutator {
 public:
  using Answer = std::function<Expr(size_t operand, const std::string& question, int axis)>;
  ReadBuffers(const std::vector<LoweredArgument>& buffers, Answer answer)
      : buffers_(buffers), answer_(std::move(answer)) {}

 private:
  using IRMutator::visit;

  Expr visit(const Call* op) override {
    if (!op->name.starts_with("_halide_buffer_")) return IRMutator::visit(op);
    const std::string& name = op->args[0].as<Variable>()->name;
    const auto buffer = std::ranges::find_if(
        buffers_, [&](const LoweredArgument& own) { return own.name + ".buffer" == name; });
    const int64_t axis = op->args.size() > 1 ? as_const_int(op->args[1]).value() : 0;
    const Expr answer = answer_(buffer - buffers_.begin(), op->name, static_cast<int>(axis));
    return op->type.is_handle() ? reinterpret(op->type, cast<uint64_t>(answer))
                                : cast(op->type, answer);
  }

  // Halide takes any buffer that is no argument to be aligned.
  Expr visit(const Load* op) override {
    if (!op->param.defined()) return IRMutator::visit(op);
    return Load::make(op->type, op->name, mutate(op->index), {}, {}, mutate(op->predicate), {});
  }
  Stmt visit(const Store* op) override {
    if (!op->param.defined()) return IRMutator::visit(op);
    return Store::make(op->name, mutate(op->value), mutate(op->index), {}, mutate(op->predicate),
                       {});
  }

  const std::vector<LoweredArgument>& buffers_;
  Answer answer_;
};

}  // namespace

CallCode::CallCode(const Kernel& kernel, const Target& target, int rank)
    : KernelCode(target), kernel_(kernel) {
  using Operand = KernelCall::Operand;
  if (kernel.loops())
    set_cancel_flag(reinterpret(Handle(), cast<uint64_t>(word(offsetof(KernelCall, cancel)))));
  for (int axis = 0; axis < rank; ++axis)
    extents_.push_back(word(offsetof(KernelCall, extents) + axis * sizeof(int64_t)));
  for (const Element type : kernel.operands()) {
    const size_t own = offsetof(KernelCall, operands) + addresses_.size() * sizeof(Operand);
    addresses_.push_back(word(own + offsetof(Operand, address)));
    name_buffer(buffer_of(strides_.size()), addresses_.back());
    strides_.emplace_back();
    for (int axis = 0; axis < rank; ++axis)
      strides_.back().push_back(
          let(in_elements(word(own + offsetof(Operand, strides) + axis * sizeof(int64_t)), type)));
  }
}

std::vector<Argument> CallCode::arguments() {
  return {{call_argument, Argument::InputScalar, Handle(), 0, {}},
          {"transfers", Argument::InputScalar, Handle(), 0, {}}};
}

Expr CallCode::word(size_t offset) {
  return let(load(Int(64), call_argument, index_of(static_cast<int64_t>(offset / 8)), 1));
}

Expr CallCode::in_elements(const Expr& bytes, Element type) {
  return bytes >> std::countr_zero<unsigned>(bytes_of(type));
}

Expr CallCode::position_in_memory(size_t operand, const Expr& index) const {
  return in_elements(addresses_[operand], kernel_.operands()[operand]) + index;
}

void CallCode::run_pipeline(const Module& pipeline, bool interleaves) {
  const Expr position = word(offsetof(KernelCall, position));
  const auto answer = [&](size_t operand, const std::string& question, int axis) -> Expr {
    const bool is_input = operand < kernel_.inputs.size();
    if (question == Call::buffer_get_host) return addresses_[operand];
    if (question == Call::buffer_get_stride) return stride(operand, axis);
    // A kernel that counts has one axis, and its pipeline takes where that starts from the last.
    if (question == Call::buffer_get_min)
      return !is_input && kernel_.counts() && axis + 1 == rank() ? position : index_of(0);
    if (question != Call::buffer_get_extent) throw std::logic_error("Halide calls " + question);
    // The clamped form of an index tells an axis that expands by its extent.
    if (is_input) return select(stride(operand, axis) == 0, 1, INT32_MAX);
    return extent(axis) * static_cast<int>(interleaves && axis == 0 ? kernel_.results().size() : 1);
  };
  const LoweredFunc& function = pipeline.functions().back();
  append(ReadBuffers(function.args, answer).mutate(function.body));
}

}  // namespace stride0
