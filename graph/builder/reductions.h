// Builds Reduce and Scan nodes, and finds from a body's structure in which order it may run.
#pragma once

#include "graph/builder/body.h"

namespace stride0 {

/// One step of a reduction, built on placeholders and on tensors of the whole domain.
struct Step {
  Values accumulators;
  Values results;
};

/// Each start has rank 0 or the result's shape, and counts once. `axes` is not empty.
Values reduce(Builder& builder, const Step& step, const Values& starts, const Values& extents,
              Axes axes);
/// The body takes an accumulator for each operand, and then an element of each.
Values reduce(Builder& builder, const Body& body, const Values& operands, const Values& starts,
              const Axes& axes);
Value reduce(Builder& builder, Op op, Value operand, Value start, const Axes& axes);

/// Running results from rank-0 starts.
Values scan(Builder& builder, const Body& body, const Values& operands, const Values& starts,
            int64_t axis);

/// The same for an associative body that captures nothing, and whose starts change nothing.
Values scan_in_runs(Builder& builder, const Body& body, const Values& operands,
                    const Values& starts, int64_t axis);

/// An accumulator that is only ever combined with one input, by an op whose order is free.
struct Combination {
  Op op;
  int scalar;  // the Load of that input
};
std::optional<Combination> find_combination(const ScalarFunction& body, int accumulator);

/// The scalar that an op of a Combination leaves every value unchanged by.
Value identity_of(Builder& builder, Op op, Element type);

/// f32 for the 16-bit floats, whose sums and products are rounded only at the end.
Element accumulation_type(Element type);

}  // namespace stride0
