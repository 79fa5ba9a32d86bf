// Runs a plan on the CPU.
#pragma once

#include "runtime/plan/plan.h"

namespace stride0::runtime {

/// `tensors` has the address of each tensor's first element.
Status execute_on_cpu(const stride0_function& function, const Plan& plan, char* const* tensors,
                      const stride0_options& options);

}  // namespace stride0::runtime
