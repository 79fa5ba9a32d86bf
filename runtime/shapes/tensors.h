// Facts about the caller's tensors.
#pragma once

#include "runtime/plan/plan.h"

namespace stride0::runtime {

/// "argument 1" or "result 0".
struct ParameterName {
  char text[32];
  ParameterName(const stride0_function& function, int index);
};

/// Whether no two elements share a byte. `extra_stride`, unless 0, adds an axis of extent 2.
/// Layouts whose axes weave into each other count as overlapping.
bool elements_are_distinct(const TensorPlan& tensor, int bytes, int64_t extra_stride = 0);

struct Planner;
/// Checks a tensor's type, rank, device, extents and strides, and records them in the plan.
void check_tensor(Planner& planner, int index);
void check_result(Planner& planner, int index, List shape);

inline bool on_host(const DLTensor& tensor) {
  return tensor.device.device_type == kDLCPU || tensor.device.device_type == kDLCUDAHost;
}

}  // namespace stride0::runtime
