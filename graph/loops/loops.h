// Builds a loop in the cheapest way that it allows: written out, if its count is small and
// constant; within a kernel, if it is elementwise; as a reduction, if it is a recurrence; else as
// stages that the host repeats.
#pragma once

#include <functional>

#include "graph/builder/builder.h"

namespace stride0 {

/// Each builds its nodes from the states, and may be called many times.
struct LoopParts {
  std::function<Value(const Values&)> condition;
  std::function<Values(const Values&)> body;
};

/// One iteration, built as nodes from `first` on. The lists have the states that it may change.
struct Iteration {
  Value first;
  Values initials;
  Values carried;
  Values next;
  Value condition;
};

Values build_loop(Builder& builder, const Values& initials, const LoopParts& parts);

}  // namespace stride0
