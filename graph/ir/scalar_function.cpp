#include "graph/ir/scalar_function.h"

#include <algorithm>

namespace stride0 {

ScalarFunction ScalarFunction::of(Op op, Element type) {
  return {
      {type, type},
      {{Scalar::Load, type, 0}, {Scalar::Load, type, 1}, {Scalar::Apply, type, 0, op, {0, 1, -1}}},
      {2}};
}

ScalarFunction ScalarFunction::adding_a_product(Element type) {
  return {{type, type, type},
          {{Scalar::Load, type, 0},
           {Scalar::Load, type, 1},
           {Scalar::Load, type, 2},
           {Scalar::Apply, type, 0, Op::MultiplyAdd, {1, 2, 0}}},
          {3}};
}

std::vector<Element> ScalarFunction::results() const {
  std::vector<Element> all;
  all.reserve(outputs.size());
  for (const int output : outputs) all.push_back(scalars[output].element);
  return all;
}

int ScalarFunction::cost() const {
  auto total = static_cast<int>(inputs.size() + outputs.size());
  for (const Scalar& scalar : scalars) total += scalar.cost();
  return total;
}

bool ScalarFunction::has(Scalar::Kind kind) const {
  return std::ranges::count(scalars, kind, &Scalar::kind) > 0;
}

}  // namespace stride0
