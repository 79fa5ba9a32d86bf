#include "graph/builder/selection.h"

#include <algorithm>
#include <cmath>

#include "graph/builder/known.h"
#include "graph/reference/reference.h"

namespace stride0 {
namespace {

bool holds_positions(Element type, std::optional<int64_t> extent) {
  if (!is(type, Integer)) return false;
  // Iotas are counted in i32, so no wider type wraps around before they do.
  if (bits_of(type) >= 32) return true;
  return extent && *extent <= int64_t{1} << (bits_of(type) - (is(type, Signed) ? 1 : 0));
}

enum class Role : std::uint8_t { Truth, Key, Index };

/// Whether the body only compares and picks, and never mixes values with indices. What it does then
/// depends only on how its inputs are ordered, so a few of them stand for all.
bool only_orders(const ScalarFunction& body) {
  const Role key = body.inputs[0] == Element::I1 ? Role::Truth : Role::Key;
  std::vector<Role> roles;
  const auto role_of = [&](const Scalar& scalar) -> std::optional<Role> {
    if (scalar.kind == Scalar::Load) return scalar.payload % 2 == 0 ? key : Role::Index;
    if (scalar.kind == Scalar::Constant)
      return scalar.element == Element::I1 ? std::optional(Role::Truth) : std::nullopt;
    const int arity = info(scalar.op).arity;
    const Role last = roles[scalar.operands[arity - 1]];
    if (arity > 1 && roles[scalar.operands[arity - 2]] != last) return std::nullopt;
    if (info(scalar.op).yields == Yields::Bool && arity == 2) return Role::Truth;
    if (scalar.op == Op::Select || scalar.op == Op::Minimum || scalar.op == Op::Maximum)
      return last;
    if (last == Role::Truth && scalar.element == Element::I1) return Role::Truth;
    return std::nullopt;
  };
  for (const Scalar& scalar : body.scalars) {
    const std::optional<Role> role = role_of(scalar);
    if (!role) return false;
    roles.push_back(*role);
  }
  return roles[body.outputs[0]] == key && roles[body.outputs[1]] == Role::Index;
}

/// Enough to put three values in every order.
std::vector<Bits> representatives(Element type) {
  if (type == Element::I1) return {{0}, {1}};
  if (is(type, Integer)) return {{0}, {1}, {2}};
  std::vector<Bits> all;
  for (const float value : {-1.0F, -0.0F, 0.0F, 1.0F, NAN})
    all.push_back({encode_float(type, value)});
  return all;
}

struct Pair {
  Bits value;
  Bits index;
};

}  // namespace

bool counts_along(const Builder& b, Value value, int64_t axis) {
  const std::optional<int64_t> extent = known_extent(b, value, axis).constant();
  while (holds_positions(b.element(value), extent)) {
    const Node& node = b.node(value);
    if (node.definition && node.definition->kind == Definition::Iota)
      return node.definition->axes[0] == axis;
    if (node.kind == NodeKind::Broadcast) {
      const int64_t from = std::ranges::find(node.axes, axis) - node.axes.begin();
      if (from == std::ssize(node.axes)) return false;
      if (node.rules[from] != AxisRule::Keeps &&
          !known_extent(b, node.inputs[0], from).equals(known_extent(b, value, axis)))
        return false;
      axis = from;
    } else if (node.kind != NodeKind::Refine &&
               (node.kind != NodeKind::Map || node.op != Op::Convert)) {
      return false;
    }
    value = node.inputs[0];
  }
  return false;
}

bool is_selection(const ScalarFunction& body) {
  const Element type = body.inputs[0];
  if (is(type, ComplexKind) || !only_orders(body)) return false;
  std::vector<Bits> scalars;
  const auto combine = [&](Pair a, Pair b) {
    Bits inputs[] = {a.value, a.index, b.value, b.index};
    evaluate_step(body, inputs, scalars);
    return Pair{inputs[0], inputs[1]};
  };
  const auto identical = [&](Pair a, Pair b) {
    return a.index == b.index && agree(type, a.value, b.value);
  };
  const auto equal = [&](Pair a, Pair b) {
    const Bits values[] = {a.value, b.value};
    return identical(a, b) ||
           (a.index == b.index && evaluate_op(Op::Equal, type, Element::I1, values).real != 0);
  };
  const auto holds = [&](Pair a, Pair b, Pair c) {
    const Pair picked = combine(a, b);
    return (equal(picked, a) || equal(picked, b)) &&
           identical(combine(picked, c), combine(a, combine(b, c)));
  };
  const std::vector<Bits> values = representatives(type);
  for (const Bits a : values)
    for (const Bits b : values)
      for (const Bits c : values)
        for (std::uint64_t first_index = 0; first_index <= 4; ++first_index)
          if (!holds({a, {first_index}}, {b, {1}}, {c, {3}})) return false;
  return true;
}

}  // namespace stride0
