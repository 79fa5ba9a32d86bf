#include "program/fusion/expressions.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace stride0 {

Expression Expressions::intern(const Scalar& scalar) {
  const auto [place, added] = known_.emplace(scalar, static_cast<Expression>(all_.size()));
  if (added) {
    all_.push_back(scalar);
    locations_.push_back(location);
  }
  return place->second;
}

Expression Expressions::constant(Element type, Bits bits) {
  if (!is(type, ComplexKind)) return intern({Scalar::Constant, type, bits.real});
  return apply(Op::Complex, type,
               {constant(part_of(type), {bits.real}), constant(part_of(type), {bits.imaginary})});
}

Expression Expressions::apply(Op op, Element type, const std::vector<Expression>& operands) {
  const Scalar& first = all_[operands[0]];
  if (op == Op::Convert && first.element == type) return operands[0];
  if (op == Op::Select && operands[1] == operands[2]) return operands[1];
  if ((op == Op::Real || op == Op::Imag) && first.kind == Scalar::Apply && first.op == Op::Complex)
    return first.operands[op == Op::Real ? 0 : 1];
  Scalar scalar{Scalar::Apply, type, 0, op};
  std::ranges::copy(operands, scalar.operands.begin());
  return intern(scalar);
}

std::vector<Expression> Expressions::apply(const ScalarFunction& function,
                                           const std::vector<Expression>& inputs) {
  std::vector<Expression> scalars;
  for (const Scalar& scalar : function.scalars) {
    if (scalar.kind != Scalar::Apply) {
      scalars.push_back(scalar.kind == Scalar::Load ? inputs[scalar.payload] : intern(scalar));
      continue;
    }
    std::vector<Expression> operands(info(scalar.op).arity);
    for (size_t i = 0; i < operands.size(); ++i) operands[i] = scalars[scalar.operands[i]];
    scalars.push_back(apply(scalar.op, scalar.element, operands));
  }
  std::vector<Expression> outputs;
  outputs.reserve(function.outputs.size());
  for (const int output : function.outputs) outputs.push_back(scalars[output]);
  return outputs;
}

std::vector<Expression> Expressions::reachable(const std::vector<Expression>& roots) const {
  std::vector<Expression> order;
  std::unordered_set<Expression> seen;
  const auto visit = [&](const auto& self, Expression expression) -> void {
    if (expression < 0 || !seen.insert(expression).second) return;
    for (const Expression operand : all_[expression].operands) self(self, operand);
    order.push_back(expression);
  };
  for (const Expression root : roots) visit(visit, root);
  return order;
}

std::vector<Expression> Expressions::real_parts(Expression expression) {
  const Element type = element(expression);
  if (!is(type, ComplexKind)) return {expression};
  return {apply(Op::Real, part_of(type), {expression}),
          apply(Op::Imag, part_of(type), {expression})};
}

std::optional<Register> Expressions::loaded_view(Expression expression) const {
  if (all_[expression].kind != Scalar::Load) return std::nullopt;
  return static_cast<Register>(all_[expression].payload);
}

std::vector<Register> Expressions::views(const std::vector<Expression>& roots) const {
  std::vector<Register> found;
  for (const Expression expression : reachable(roots))
    if (const Scalar& scalar = all_[expression];
        scalar.kind == Scalar::Load || scalar.kind == Scalar::Lookup)
      found.push_back(static_cast<Register>(scalar.payload));
  return found;
}

Expression Expressions::map_loads(Expression root,
                                  const std::function<Expression(Element, Register)>& replacement) {
  std::unordered_map<Expression, Expression> mapped;
  for (const Expression expression : reachable({root})) {
    const Scalar scalar = all_[expression];
    Expression result = expression;
    if (scalar.kind == Scalar::Load || scalar.kind == Scalar::Lookup)
      result = replacement(scalar.element, static_cast<Register>(scalar.payload));
    if (scalar.kind == Scalar::Lookup)
      result = look_up(scalar.element, loaded_view(result).value(), mapped.at(scalar.operands[0]));
    if (scalar.kind == Scalar::Apply) {
      std::vector<Expression> operands(info(scalar.op).arity);
      for (size_t i = 0; i < operands.size(); ++i) operands[i] = mapped.at(scalar.operands[i]);
      const int outer = std::exchange(location, locations_[expression]);
      result = apply(scalar.op, scalar.element, operands);
      location = outer;
    }
    mapped[expression] = result;
  }
  return mapped.at(root);
}

std::set<int> Expressions::locations(const std::vector<Expression>& roots) const {
  std::set<int> found;
  for (const Expression expression : reachable(roots))
    if (all_[expression].cost() > 0) found.insert(locations_[expression]);
  if (found.empty())
    for (const Expression root : roots) found.insert(locations_[root]);
  return found;
}

Expressions::Measure Expressions::measure(const std::vector<Expression>& roots) const {
  Measure total;
  for (const Expression expression : reachable(roots)) {
    const Scalar& scalar = all_[expression];
    if (scalar.kind == Scalar::Apply) total.cost += std::max(scalar.cost(), 1);
    if (scalar.kind == Scalar::Load) total.inputs += is(scalar.element, ComplexKind) ? 2 : 1;
    total.counts |= scalar.kind == Scalar::Position;
    if (scalar.kind != Scalar::Lookup) continue;
    total.cost += scalar.cost();
    ++total.inputs;
    total.looks_up = true;
  }
  return total;
}

bool Expressions::share_a_look_up(Expression a, Expression b) const {
  std::vector<Expression> look_ups = reachable({a});
  std::erase_if(look_ups, [&](Expression part) { return all_[part].kind != Scalar::Lookup; });
  const std::vector<Expression> parts = reachable({b});
  return std::ranges::find_first_of(parts, look_ups) != parts.end();
}

std::pair<ScalarFunction, std::vector<Register>> Expressions::extract(
    const std::vector<Expression>& roots) const {
  ScalarFunction function;
  std::vector<Register> views;
  std::unordered_map<Expression, int> index = {{-1, -1}};
  for (const Expression expression : reachable(roots)) {
    Scalar scalar = all_[expression];
    for (int& operand : scalar.operands) operand = index.at(operand);
    if (scalar.kind == Scalar::Load || scalar.kind == Scalar::Lookup) {
      views.push_back(static_cast<Register>(std::exchange(scalar.payload, function.inputs.size())));
      function.inputs.push_back(scalar.element);
    }
    index[expression] = static_cast<int>(function.scalars.size());
    function.scalars.push_back(scalar);
  }
  for (const Expression root : roots) function.outputs.push_back(index.at(root));
  return {function, views};
}

}  // namespace stride0
