#include "graph/ir/kernel.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "graph/ir/routine.h"

namespace stride0 {
bool RegionOp::rounds() const {
  const auto is_float = [](Element type) { return is(type, Floating); };
  return order != InSequence && (scans() || (is_divisible() && !selects && !orderless_op() &&
                                             std::ranges::any_of(body.inputs, is_float)));
}

std::optional<Op> RegionOp::orderless_op() const {
  if (body.inputs.size() != 2 || body.outputs.size() != 1) return std::nullopt;
  const Scalar& result = body.scalars[body.outputs[0]];
  if (result.kind != Scalar::Apply || result.operands[1] < 0) return std::nullopt;
  const Scalar& a = body.scalars[result.operands[0]];
  const Scalar& b = body.scalars[result.operands[1]];
  constexpr Op on_integers[] = {Op::Add, Op::Multiply, Op::And, Op::Or, Op::Xor};
  const bool is_exact =
      result.op == Op::Minimum || result.op == Op::Maximum ||
      (is(result.element, Logical) && std::ranges::count(on_integers, result.op) > 0);
  const bool takes_both =
      a.kind == Scalar::Load && b.kind == Scalar::Load && a.payload != b.payload;
  return is_exact && takes_both ? std::optional(result.op) : std::nullopt;
}

RegionOp RegionOp::combiner() const {
  if (order != InChains) return *this;
  return {Reduce, InRuns, {}, ScalarFunction::of(Op::Add, body.inputs[0])};
}

std::vector<Element> RegionOp::results() const {
  std::vector<Element> all = (kind == Map || kind >= Sort ? map : body).results();
  if (kind == Loop) all.pop_back();
  return all;
}

int RegionOp::cost() const {
  // Accumulators stay in registers.
  const auto spared = static_cast<int>(reduces() ? body.inputs.size() + body.outputs.size() : 0);
  return map.cost() + body.cost() - spared;
}

Kernel Kernel::of(RegionOp op) {
  op.sources.resize(op.map.inputs.size());
  std::iota(op.sources.begin(), op.sources.end(), 0);
  op.stored.assign(op.results().size(), true);
  return {op.map.inputs, {op}};
}

Kernel Kernel::copy(int bytes) {
  const Element type = integer_type(8 * bytes, Unsigned);
  return of({.map = {{type}, {{Scalar::Load, type}}, {0}}});
}

const RegionOp& Kernel::lead() const {
  const auto found =
      std::ranges::find_if(ops, [](const RegionOp& op) { return op.kind != RegionOp::Map; });
  return found != ops.end() ? *found : ops.front();
}

std::vector<Element> Kernel::results() const {
  std::vector<Element> all;
  for (const RegionOp& op : ops) {
    const std::vector<Element> own = op.results();
    for (size_t i = 0; i < own.size(); ++i)
      if (op.stored[i]) all.push_back(own[i]);
  }
  return all;
}

std::vector<Element> Kernel::operands() const {
  std::vector<Element> all = results();
  all.insert(all.begin(), inputs.begin(), inputs.end());
  return all;
}

int Kernel::cost() const {
  return std::transform_reduce(ops.begin(), ops.end(), 0, std::plus(),
                               std::mem_fn(&RegionOp::cost));
}

bool Kernel::is_counter(size_t input) const {
  return std::ranges::any_of(ops, [&](const RegionOp& op) {
    return op.counter >= 0 && std::cmp_equal(op.sources[op.counter], input);
  });
}

bool Kernel::is_table(size_t input) const {
  return std::ranges::any_of(map().scalars, [&](const Scalar& scalar) {
    return scalar.kind == Scalar::Lookup && scalar.payload == input;
  });
}

bool Kernel::suits_tiles() const {
  // A tile saves loads, which matter only beside little arithmetic.
  constexpr int most_cost = 24;
  constexpr size_t most_inputs = 4;
  const RegionOp& op = lead();
  if (ops.size() > 1 || op.selects || !(op.is_divisible() || op.order == RegionOp::InChains) ||
      results().size() != 1 || bytes_of(results()[0]) < 4 || inputs.size() < 2 ||
      inputs.size() > most_inputs || cost() > most_cost ||
      map().scalars[map().outputs.back()].kind != Scalar::Constant)
    return false;
  for (size_t input = 0; input < inputs.size(); ++input)
    if (!as_wide_as_results(input)) return false;
  return true;
}

std::optional<int> Kernel::as_wide_as_results(size_t input) const {
  const std::vector<Scalar>& scalars = map().scalars;
  auto own = std::ranges::find(scalars, Scalar{Scalar::Load, inputs[input], input});
  while (own != scalars.end()) {
    const auto number = static_cast<int>(own - scalars.begin());
    if (bytes_of(own->element) == bytes_of(results()[0])) return number;
    const auto reads_it = [&](const Scalar& other) {
      return std::ranges::count(other.operands, number) > 0;
    };
    own = std::ranges::find_if(scalars, reads_it);
    if (std::ranges::count_if(scalars, reads_it) != 1 || own->op != Op::Convert ||
        is(own->element, ComplexKind))
      break;
  }
  return std::nullopt;
}

}  // namespace stride0
