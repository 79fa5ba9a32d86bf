#include "graph/builder/body.h"

#include <algorithm>
#include <map>
#include <set>

namespace stride0 {
namespace {

/// A map, a check, or a change of view that only repeats a scalar.
bool is_elementwise(const Builder& b, const Node& node, const std::set<Value>& dependent) {
  const auto depends = [&](Value value) { return dependent.contains(value); };
  if (depends(node.guard)) return false;
  if (node.kind == NodeKind::Map || node.kind == NodeKind::Refine) return true;
  constexpr NodeKind views[] = {NodeKind::Broadcast, NodeKind::BroadcastLikeNumpy,
                                NodeKind::Reshape,   NodeKind::Slice,
                                NodeKind::Reverse,   NodeKind::Gather,
                                NodeKind::Lookup};
  return std::ranges::count(views, node.kind) > 0 && data_inputs(node).size() == 1 &&
         b.rank_or_unranked(node.inputs[0]) == 0 && depends(node.inputs[0]) &&
         std::ranges::count_if(node.inputs, depends) == 1;
}

int append(ScalarFunction& function, const Scalar& scalar) {
  function.scalars.push_back(scalar);
  return static_cast<int>(function.scalars.size()) - 1;
}

int append_input(ScalarFunction& function, Element type) {
  function.inputs.push_back(type);
  return append(function, {Scalar::Load, type, function.inputs.size() - 1});
}

}  // namespace

std::set<Value> dependants(const Builder& b, Value first, const Values& parameters) {
  std::set<Value> found(parameters.begin(), parameters.end());
  const auto depends = [&](Value value) { return found.contains(value); };
  for (Value value = first; value < b.next_value(); ++value) {
    const Node& node = b.node(value);
    if (node.kind == NodeKind::ShapeOf || node.kind == NodeKind::Extent ||
        node.kind == NodeKind::Side)
      continue;
    if (std::ranges::any_of(node.inputs, depends) || depends(node.guard)) found.insert(value);
  }
  return found;
}

Value placeholder(Builder& b, Element type) {
  // Not the constant itself, which an inner body would take in.
  const Value zero = b.scalar(type, {});
  return b.reshape(zero, b.integers({}), 0);
}

Body trace(const Builder& b, Value first, const Values& parameters, const Values& results) {
  const std::set<Value> dependent = dependants(b, first, parameters);
  for (const Value value : dependent)
    if (std::ranges::count(parameters, value) == 0 && !is_elementwise(b, b.node(value), dependent))
      b.fail("its body must be elementwise, but ", b.location_of(value).op, " at ",
             b.location_of(value).position, " is not");
  return try_trace(b, first, parameters, results).value();
}

std::optional<Body> try_trace(const Builder& b, Value first, const Values& parameters,
                              const Values& results) {
  const std::set<Value> dependent = dependants(b, first, parameters);
  Body body;
  ScalarFunction& function = body.function;
  std::map<Value, int> scalar_of;
  for (const Value parameter : parameters)
    scalar_of[parameter] = append_input(function, b.element(parameter));

  std::set<Value> needed(results.begin(), results.end());
  for (auto value = dependent.rbegin(); value != dependent.rend(); ++value)
    if (needed.contains(*value) && !scalar_of.contains(*value))
      for (const Value input : data_inputs(b.node(*value))) needed.insert(input);

  for (const Value value : needed) {
    if (scalar_of.contains(value)) continue;
    const Node& node = b.node(value);
    if (dependent.contains(value) && !is_elementwise(b, node, dependent)) return std::nullopt;
    if (dependent.contains(value) && node.kind == NodeKind::Map) {
      Scalar scalar{Scalar::Apply, node.element, 0, node.op};
      for (size_t i = 0; i < node.inputs.size(); ++i)
        scalar.operands[i] = scalar_of.at(node.inputs[i]);
      scalar_of[value] = append(function, scalar);
    } else if (dependent.contains(value)) {
      scalar_of[value] = scalar_of.at(node.inputs[0]);
    } else if (node.literal && node.rank == 0 && !is(node.element, ComplexKind)) {
      scalar_of[value] =
          append(function, {Scalar::Constant, node.element, node.literal->at(0).real});
    } else {
      scalar_of[value] = append_input(function, node.element);
      body.captured.push_back(value);
    }
  }
  for (const Value result : results) function.outputs.push_back(scalar_of.at(result));
  return body;
}

Values apply_body(Builder& b, const Body& body, Values accumulators, const Values& elements) {
  Values inputs = std::move(accumulators);
  inputs.insert(inputs.end(), elements.begin(), elements.end());
  inputs.insert(inputs.end(), body.captured.begin(), body.captured.end());
  Values values;
  const auto build = [&](const Scalar& scalar) {
    if (scalar.kind == Scalar::Load) return inputs[scalar.payload];
    if (scalar.kind == Scalar::Constant) return b.scalar(scalar.element, {scalar.payload});
    Values operands(info(scalar.op).arity);
    for (size_t i = 0; i < operands.size(); ++i) operands[i] = values[scalar.operands[i]];
    if (scalar.op == Op::Convert) return b.convert(operands[0], scalar.element);
    if (scalar.op == Op::Bitcast) return b.reinterpret(operands[0], scalar.element);
    return b.map(scalar.op, operands);
  };
  for (const Scalar& scalar : body.function.scalars) values.push_back(build(scalar));
  Values results;
  for (const int output : body.function.outputs) results.push_back(values[output]);
  return results;
}

Values real_parts(Builder& b, const Values& values) {
  Values parts;
  for (const Value value : values) {
    if (is(b.element(value), ComplexKind)) {
      parts.insert(parts.end(), {b.map(Op::Real, {value}), b.map(Op::Imag, {value})});
    } else {
      parts.push_back(value);
    }
  }
  return parts;
}

Values from_real_parts(Builder& b, const Values& parts, const Values& like) {
  Values values;
  auto part = parts.begin();
  for (const Value model : like) {
    const Value real = *part++;
    values.push_back(is(b.element(model), ComplexKind) ? b.map(Op::Complex, {real, *part++})
                                                       : real);
  }
  return values;
}

ScalarFunction with_real_operands(const ScalarFunction& function) {
  ScalarFunction real;
  std::vector<int> inputs;
  for (const Element type : function.inputs) {
    int input = append_input(real, part_of(type));
    if (is(type, ComplexKind)) {
      const int imaginary = append_input(real, part_of(type));
      input = append(real, {Scalar::Apply, type, 0, Op::Complex, {input, imaginary, -1}});
    }
    inputs.push_back(input);
  }
  std::vector<int> renamed;
  for (Scalar scalar : function.scalars) {
    for (int& operand : scalar.operands)
      if (operand >= 0) operand = renamed[operand];
    renamed.push_back(scalar.kind == Scalar::Load ? inputs[scalar.payload] : append(real, scalar));
  }
  for (const int output : function.outputs) {
    const Element type = function.scalars[output].element;
    if (!is(type, ComplexKind)) {
      real.outputs.push_back(renamed[output]);
      continue;
    }
    for (const Op part : {Op::Real, Op::Imag})
      real.outputs.push_back(
          append(real, {Scalar::Apply, part_of(type), 0, part, {renamed[output], -1, -1}}));
  }
  return real;
}

int64_t count_uses(const ScalarFunction& function, int scalar) {
  int64_t uses = std::ranges::count(function.outputs, scalar);
  for (const Scalar& user : function.scalars) uses += std::ranges::count(user.operands, scalar);
  return uses;
}

}  // namespace stride0
