// Checks of the caller's tensors against the function's signature.
#include "runtime/shapes/tensors.h"

#include <cstdio>

#include "runtime/gpu/device.h"
#include "runtime/integers.h"
#include "runtime/shapes/views.h"

namespace stride0::runtime {
namespace {

void append_type(int code, int bits) {
  if (bits == 8 && (code == kDLFloat8_e4m3fn || code == kDLFloat8_e5m2)) {
    append_to_error("%s", code == kDLFloat8_e5m2 ? "f8E5M2" : "f8E4M3FN");
    return;
  }
  switch (code) {
    case kDLInt: append_to_error("i%d", bits); break;
    case kDLUInt: append_to_error("ui%d", bits); break;
    case kDLFloat: append_to_error("f%d", bits); break;
    case kDLBfloat: append_to_error("bf%d", bits); break;
    case kDLComplex: append_to_error("complex<f%d>", bits / 2); break;
    case kDLBool: append_to_error(bits == 8 ? "i1" : "a bool of %d bits", bits); break;
    default: append_to_error("type code %d with %d bits", code, bits);
  }
}

[[noreturn]] void refuse_shape(Planner& planner, int index, List shape, const char* why) {
  fail(Refused, "%s has shape [", ParameterName(*planner.request.function, index).text);
  append_to_error(shape);
  append_to_error("]%s", why);
  planner.stop(Refused);
}

void measure(Planner& planner, int index, const DLTensor& tensor) {
  TensorPlan& plan = planner.plan.tensors[index];
  const auto shape = planner.keep<int64_t>(tensor.ndim);
  const auto strides = planner.keep<int64_t>(tensor.ndim);
  std::copy_n(tensor.shape, tensor.ndim, shape.begin());
  plan.shape = shape;
  plan.strides = strides;
  const int64_t count = count_elements(shape.data(), tensor.ndim);
  if (count < 0) refuse_shape(planner, index, shape, ": an extent is negative or they overflow");
  if (count == 0) return;
  const int64_t bytes = bytes_for_bits(tensor.dtype.bits);
  constexpr int64_t farthest = int64_t{1} << 60;
  plan.high = bytes;
  int64_t dense = 1;
  for (int axis = tensor.ndim; axis-- > 0; dense *= shape[axis]) {
    if (shape[axis] == 1) continue;
    int64_t reach = 0;
    const int64_t stride = tensor.strides ? tensor.strides[axis] : dense;
    const bool overflow = __builtin_mul_overflow(stride, bytes, &strides[axis]) ||
                          __builtin_mul_overflow(strides[axis], shape[axis] - 1, &reach) ||
                          reach > farthest || reach < -farthest;
    if (!overflow) (reach < 0 ? plan.low : plan.high) += reach;
    if (overflow || plan.high - plan.low > farthest)
      refuse_shape(planner, index, shape, " and strides that overflow");
  }
}

}  // namespace

ParameterName::ParameterName(const stride0_function& function, int index) : text{} {
  const bool argument = index < function.arguments;
  std::snprintf(text, sizeof text, "%s %d", argument ? "argument" : "result",
                argument ? index : index - function.arguments);
}

bool elements_are_distinct(const TensorPlan& tensor, int bytes, int64_t extra_stride) {
  if (tensor.low == tensor.high) return true;
  Factor axes[STRIDE0_MAX_RANK + 1];
  size_t count = 0;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis)
    if (tensor.shape[axis] > 1)
      axes[count++] = {tensor.shape[axis], std::abs(tensor.strides[axis]), 0};
  if (extra_stride != 0) axes[count++] = {2, std::abs(extra_stride), 0};
  std::ranges::sort(axes, axes + count, {}, &Factor::stride);
  int64_t covered = bytes;
  for (const Factor& axis : std::span(axes, count)) {
    if (axis.stride < covered) return false;
    covered += axis.stride * (axis.extent - 1);
  }
  return true;
}

void check_tensor(Planner& planner, int index) {
  const stride0_function& function = *planner.request.function;
  const stride0_parameter& expected = function.parameters[index];
  const DLTensor& tensor = *planner.request.tensors[index];
  if (tensor.dtype.code != expected.code || tensor.dtype.bits != expected.bits ||
      tensor.dtype.lanes != 1) {
    fail(Refused, "%s must have elements of type ", ParameterName(function, index).text);
    append_type(expected.code, expected.bits);
    append_to_error(", but has ");
    append_type(tensor.dtype.code, tensor.dtype.bits);
    if (tensor.dtype.lanes != 1) append_to_error(" with %d lanes", tensor.dtype.lanes);
    planner.stop(Refused);
  }
  if (expected.rank >= 0 && tensor.ndim != expected.rank)
    planner.stop(fail(Refused, "%s must have rank %d, but has rank %d",
                      ParameterName(function, index).text, expected.rank, tensor.ndim));
  const bool host_only = function.device == nullptr || expected.gives_extents != 0;
  const int place =
      tensor.device.device_type == kDLCUDAManaged ? kDLCUDA : tensor.device.device_type;
  if (!on_host(tensor) && (host_only || place != function.device->tensor_type))
    planner.stop(
        fail(Refused, "%s must be on the host%s, but has DLPack device type %d",
             ParameterName(function, index).text,
             !host_only && function.device->tensor_type == kDLCUDA ? " or on a CUDA device" : "",
             static_cast<int>(tensor.device.device_type)));
  measure(planner, index, tensor);
}

void check_result(Planner& planner, int index, List shape) {
  const stride0_function& function = *planner.request.function;
  TensorPlan& plan = planner.plan.tensors[index];
  if (planner.request.goal < Goal::NestsAsGiven) {
    plan.shape = planner.keep_copy(shape);
    return;
  }
  check_tensor(planner, index);
  if (!std::ranges::equal(plan.shape, shape)) {
    fail(Refused, "%s must have shape [", ParameterName(function, index).text);
    append_to_error(shape);
    append_to_error("], but has [");
    append_to_error(plan.shape);
    append_to_error("]");
    planner.stop(Refused);
  }
  if (!elements_are_distinct(plan, bytes_for_bits(function.parameters[index].bits)))
    refuse_shape(planner, index, shape, " and strides that make it overlap itself");
}

}  // namespace stride0::runtime
