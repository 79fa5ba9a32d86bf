// Results that share memory with other tensors.
#pragma once

#include "runtime/plan.h"

namespace stride0::runtime {

/// Whether the stretches of memory that two tensors span meet.
inline bool spans_meet(const Plan& plan, char* const* bases, int a, int b) {
  const TensorPlan& x = plan.tensors[a];
  const TensorPlan& y = plan.tensors[b];
  return x.low != x.high && y.low != y.high && bases[a] + x.low < bases[b] + y.high &&
         bases[b] + y.low < bases[a] + x.high;
}

/// For two results whose spans meet: whether they take turns without sharing a byte.
bool results_interleave(const stride0_function& function, const Plan& plan, char* const* bases,
                        int a, int b);

/// Whether the argument is read only where, and before, the same step overwrites it.
bool is_safe_in_place(const stride0_function& function, const Plan& plan, char* const* bases,
                      int argument);

}  // namespace stride0::runtime
