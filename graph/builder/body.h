// The body of a reduction. It is first built as ordinary nodes on placeholders, and then lifted out
// as a kernel. Those nodes stay in the graph, but no result reads them.
#pragma once

#include <set>

#include "graph/builder/builder.h"

namespace stride0 {

/// The parameters, and the nodes from `first` on whose elements follow from them.
std::set<Value> dependants(const Builder& builder, Value first, const Values& parameters);

/// A scalar for a body to take as a parameter.
Value placeholder(Builder& builder, Element type);

struct Body {
  ScalarFunction
      function;     // takes the parameters, then the captured values; may take or give complex ones
  Values captured;  // what it reads that does not depend on a parameter
};

/// How `results` follow from `parameters`. Refuses any use of a parameter that is not elementwise.
/// No node before `first` belongs to the body.
Body trace(const Builder& builder, Value first, const Values& parameters, const Values& results);
/// The same, or none where a result needs a use of a parameter that is not elementwise.
std::optional<Body> try_trace(const Builder& builder, Value first, const Values& parameters,
                              const Values& results);
inline Body trace(const Builder& builder, const Values& placeholders, const Values& results) {
  return trace(builder, placeholders[0], placeholders, results);
}

/// The body as Map nodes.
Values apply_body(Builder& builder, const Body& body, Values accumulators, const Values& elements);

/// Two values in place of each complex one.
Values real_parts(Builder& builder, const Values& values);
/// Undoes real_parts, for values of the types of `like`.
Values from_real_parts(Builder& builder, const Values& parts, const Values& like);
/// The same kernel with two real inputs or outputs in place of each complex one.
ScalarFunction with_real_operands(const ScalarFunction& function);

/// How many scalars and outputs read a scalar.
int64_t count_uses(const ScalarFunction& function, int scalar);

}  // namespace stride0
