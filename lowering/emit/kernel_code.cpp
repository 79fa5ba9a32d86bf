#include "lowering/emit/kernel_code.h"

#include "lowering/emit/funcs.h"
#include "support/text.h"

namespace stride0 {
namespace {

using namespace Halide;
using namespace Halide::Internal;

std::string placeholder(size_t input) { return str("$", input); }

/// Makes the loads of placeholders variables.
class NamePlaceholders : public IRMutator {
  using IRMutator::visit;
  Expr visit(const Load* op) override {
    return op->name.starts_with('$') ? Variable::make(op->type, op->name) : IRMutator::visit(op);
  }
};

/// A kernel's outputs for vectors, whose inputs are variables. Halide's own pass widens them.
Vectors vectorise(const ScalarFunction& function, int lanes, const Target& target) {
  const Expr lane = Variable::make(Int(32), "lane");
  Vectors inputs;
  for (const Element input : function.inputs)
    inputs.push_back(Statements::load(storage_of(input), placeholder(inputs.size()), lane, 1));
  const Expr position = Variable::make(UInt(32), placeholder(inputs.size()));
  Vectors outputs = stride0::evaluate(function, inputs, {position, make_zero(UInt(32))}, target);
  for (Expr& output : outputs) {
    output = common_subexpression_elimination(output);
    // Our own translation for CUDA takes every operation as it is written.
    if (!target.has_feature(Target::CUDA))
      output = common_subexpression_elimination(simplify(strictify_float(output)));
    if (lanes > 1) {
      const Stmt store = Store::make("result", output, lane, {}, const_true(), {});
      const Stmt wide = vectorize_loops(For::make("lane", 0, lanes, ForType::Vectorized,
                                                  Partition::Never, DeviceAPI::None, store),
                                        {});
      if (wide.as<Store>() == nullptr) throw std::logic_error("Halide did not widen an expression");
      output = wide.as<Store>()->value;
    }
    output = NamePlaceholders().mutate(output);
  }
  return outputs;
}

}  // namespace

std::string KernelCode::buffer_of(size_t operand) { return str("operand", operand); }

Vectors KernelCode::evaluate(const ScalarFunction& function, std::span<const int> outputs,
                             const Vectors& inputs, int lanes) {
  Vectors& expressions = vectorised_[{outputs.data(), lanes}];
  if (expressions.empty()) {
    const ScalarFunction part{function.inputs, function.scalars, {outputs.begin(), outputs.end()}};
    expressions = vectorise(part, lanes, target_);
  }
  std::map<std::string, Expr> given;
  for (size_t i = 0; i < inputs.size(); ++i)
    if (inputs[i].defined()) given[placeholder(i)] = inputs[i];
  Vectors values;
  for (const Expr& expression : expressions) values.push_back(let(substitute(given, expression)));
  return values;
}

Vectors KernelCode::combined(const RegionOp& reduction, const Vectors& earlier,
                             const Vectors& later) {
  Vectors both;
  for (const Vectors* part : {&earlier, &later})
    for (const Expr& value : *part) both.push_back(let(value));
  return evaluate(reduction.body, reduction.body.outputs, both, both[0].type().lanes());
}

Vectors KernelCode::combined_lanes(const RegionOp& reduction, const Vectors& a, const Vectors& b) {
  if (!reduction.selects) return combined(reduction, a, b);
  const Expr in_order = let(a[1] < b[1]);
  return combined(reduction, {select(in_order, a[0], b[0]), min(a[1], b[1])},
                  {select(in_order, b[0], a[0]), max(a[1], b[1])});
}

}  // namespace stride0
