#include "graph/ir/routine.h"

#include <algorithm>

namespace stride0 {
bool Routine::Nest::is_scalar() const {
  constexpr int64_t shortest_vector = 4;
  constexpr int costly = 8;
  const auto is_costly = [](const Scalar& scalar) {
    return scalar.kind == Scalar::Apply && is(scalar.element, Floating) && scalar.cost() >= costly;
  };
  const int64_t row = extents.back().constant().value_or(shortest_vector);
  return !kernel.reduces() && row < shortest_vector &&
         (row == 1 || std::ranges::none_of(kernel.map().scalars, is_costly));
}

std::set<int> Routine::Nest::memories() const {
  std::set<int> all;
  for (const Access& operand : operands)
    if (operand.memory >= 0) all.insert(operand.memory);
  return all;
}

std::set<int64_t> Routine::Nest::parameters() const {
  std::vector<Term> terms = extents;
  for (const Access& operand : operands) {
    terms.push_back(operand.offset);
    terms.insert(terms.end(), operand.strides.begin(), operand.strides.end());
  }
  std::set<int64_t> all;
  for (const Term term : terms)
    if (term.is_parameter) all.insert(term.value);
  return all;
}

}  // namespace stride0
