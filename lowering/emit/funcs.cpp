#include "lowering/emit/funcs.h"

#include "graph/reference/reference.h"
#include "lowering/math/numerics.h"
#include "support/text.h"

namespace stride0 {
namespace {

using namespace Halide;

Expr read(const Func& func, const InputBuffer& input, std::vector<Expr> position) {
  for (int axis = 0; axis < std::ssize(position); ++axis) {
    if (input.indexing[axis] == Indexing::Omitted) position[axis] = 0;
    if (input.indexing[axis] == Indexing::Clamped)
      position[axis] = min(position[axis], input.buffer.dim(axis).extent() - 1);
  }
  return func(position);
}

Expr constant(Element type, std::uint64_t bits) {
  if (type == Element::I1) return Internal::make_bool(bits != 0);
  return reinterpret(carrier_of(type), Internal::make_const(UInt(8 * bytes_of(type)), bits));
}

/// Of a constant, or of a conversion of one, as JAX writes the 0 in `maximum(x, 0)`.
std::optional<std::uint64_t> known_bits(const ScalarFunction& function, const Scalar& scalar) {
  if (scalar.kind == Scalar::Constant) return scalar.payload;
  if (scalar.kind != Scalar::Apply || scalar.op != Op::Convert || is(scalar.element, ComplexKind))
    return std::nullopt;
  const Scalar& operand = function.scalars[scalar.operands[0]];
  const std::optional<std::uint64_t> bits = known_bits(function, operand);
  if (!bits) return std::nullopt;
  return evaluate_op(Op::Convert, operand.element, scalar.element, std::array{Bits{*bits}}).real;
}

/// Unless a pipeline has a strict operation, Halide compiles all of it as fast math. It looks
/// before it simplifies, so this one costs nothing.
Expr with_strict_operation(const Expr& value, const Target& target) {
  const Real zero(target, constant(Element::F32, 0));
  return select(Internal::const_true() || is_nan(zero), value, Internal::make_zero(value.type()));
}

}  // namespace

std::vector<Expr> evaluate(const ScalarFunction& function, const std::vector<Expr>& inputs,
                           const std::vector<Expr>& position, const Target& target) {
  std::vector<Number> values;
  for (const Scalar& scalar : function.scalars) {
    Number value;
    // The caller has made the look-ups.
    if (scalar.kind == Scalar::Load || scalar.kind == Scalar::Lookup) {
      value.real = inputs[scalar.payload];
      if (scalar.element == Element::I1) value.real = value.real != 0;
      if (is_nibble(scalar.element)) value.real = low_nibble(value.real);
    } else if (const std::optional<std::uint64_t> bits = known_bits(function, scalar)) {
      value.real = constant(scalar.element, *bits);
    } else if (scalar.kind == Scalar::Position) {
      // The runtime passes a tile's start as the minimum of the last axis, whose extent is 1.
      value.real = as_unsigned(position.front() + position.back());
    } else {
      std::vector<Number> operands(info(scalar.op).arity);
      for (size_t i = 0; i < operands.size(); ++i) operands[i] = values[scalar.operands[i]];
      value = lower_op(target, scalar.op,
                       function.scalars[scalar.operands[operands.size() - 1]].element,
                       scalar.element, operands);
      if (is(scalar.element, Integer)) value.real = opaque(value.real);
    }
    values.push_back(value);
  }
  std::vector<Expr> outputs;
  outputs.reserve(function.outputs.size());
  for (const int output : function.outputs)
    outputs.push_back(cast(storage_of(function.scalars[output].element), values[output].real));
  return outputs;
}

Type storage_of(Element element) { return element == Element::I1 ? UInt(8) : carrier_of(element); }

KernelFuncs make_funcs(const Kernel& kernel, const std::vector<InputBuffer>& inputs, int rank,
                       bool interleave, const Target& target) {
  KernelFuncs funcs{{}, {}, Func("result")};
  for (int axis = 0; axis < rank; ++axis) funcs.axes.emplace_back(str("axis", axis));
  std::vector<Expr> position(funcs.axes.begin(), funcs.axes.end());
  const auto count = static_cast<int>(kernel.map().outputs.size());
  if (interleave) position[0] /= count;
  std::vector<Expr> loaded;
  for (const InputBuffer& input : inputs) {
    Func& func = funcs.inputs.emplace_back(str("loaded", loaded.size()));
    func(funcs.axes) = input.buffer(funcs.axes);
    loaded.push_back(read(func, input, position));
  }
  std::vector<Expr> outputs = evaluate(kernel.map(), loaded, position, target);
  if (interleave) {
    for (Expr& output : outputs) output = reinterpret(outputs[0].type(), output);
    outputs = {mux(funcs.axes[0] % count, outputs)};
  }
  // Halide walks an expression as a tree in places, which sharing would make exponential.
  for (Expr& output : outputs) output = Internal::common_subexpression_elimination(output);
  outputs[0] = with_strict_operation(outputs[0], target);
  funcs.output(funcs.axes) = Tuple(outputs);
  return funcs;
}

}  // namespace stride0
