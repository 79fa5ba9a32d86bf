#include "runtime/overlap.h"

#include <algorithm>

#include "runtime/tensors.h"

namespace stride0::runtime {

bool results_interleave(const stride0_function& function, const Plan& plan, char* const* bases,
                        int a, int b) {
  const TensorPlan& x = plan.tensors[a];
  const TensorPlan& y = plan.tensors[b];
  if (bases[a] == bases[b] || !std::ranges::equal(x.strides, y.strides)) return false;
  // Both lie inside a tensor with the larger of each extent.
  int64_t shape[STRIDE0_MAX_RANK];
  std::ranges::transform(x.shape, y.shape, shape,
                         [](int64_t p, int64_t q) { return std::max(p, q); });
  TensorPlan both = x;
  both.shape = {shape, x.shape.size()};
  const int bits = std::max(function.parameters[a].bits, function.parameters[b].bits);
  return elements_are_distinct(both, bits / 8, bases[b] - bases[a]);
}

bool is_safe_in_place(const stride0_function& function, const Plan& plan, char* const* bases,
                      int argument) {
  bool overwritten = false;
  for (const Step* step = plan.steps; step != nullptr; step = step->next) {
    const auto clobbers = [&](const Operand& output) {
      return output.source >= 0 && spans_meet(plan, bases, argument, output.source);
    };
    const bool writes = std::ranges::any_of(step->outputs(), clobbers);
    for (const Operand& input : step->inputs()) {
      if (input.source != argument) continue;
      if (overwritten) return false;
      if (!writes) continue;
      const auto same_view = [&](const Operand& output) {
        return clobbers(output) && output.bytes == input.bytes &&
               bases[output.source] + output.offset == bases[argument] + input.offset &&
               std::equal(input.strides, input.strides + step->rank, output.strides);
      };
      if (!std::ranges::any_of(step->outputs(), same_view)) return false;
      // A GPU kernel may store one output before it has loaded for the next, and its tiles overlap.
      if (function.device != nullptr && (step->kernel->outputs > 1 || step->variant->rows > 1))
        return false;
    }
    overwritten |= writes;
  }
  return true;
}

}  // namespace stride0::runtime
