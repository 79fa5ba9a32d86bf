// The entry points that generated libraries forward to.
#include <algorithm>
#include <cstring>

#include "runtime/device.h"
#include "runtime/execute.h"
#include "runtime/machine.h"
#include "runtime/overlap.h"
#include "runtime/plan_cache.h"
#include "runtime/pool.h"
#include "runtime/tensors.h"

namespace stride0::runtime {
namespace {

Status refuse(const stride0_function& function, int index, const char* why) {
  return fail(Refused, "%s %s", ParameterName(function, index).text, why);
}

Status check_readable(const stride0_function& function, const DLTensor* const* tensors, int count) {
  for (int i = 0; i < count; ++i) {
    if (tensors[i] == nullptr) return refuse(function, i, "is a null pointer");
    if (tensors[i]->ndim < 0 || tensors[i]->ndim > STRIDE0_MAX_RANK)
      return fail(Refused, "%s has rank %d, which is not between 0 and %d",
                  ParameterName(function, i).text, tensors[i]->ndim, STRIDE0_MAX_RANK);
    if (tensors[i]->ndim > 0 && tensors[i]->shape == nullptr)
      return refuse(function, i, "has a null shape");
  }
  return Done;
}

/// Checks what a plan leaves out: the addresses.
Status check_addresses(const stride0_function& function, const Plan& plan,
                       const DLTensor* const* tensors, char** bases, bool& in_place) {
  for (int i = 0; i < function.arguments + function.results; ++i) {
    const TensorPlan& tensor = plan.tensors[i];
    const bool result = i >= function.arguments;
    bases[i] = nullptr;
    if (tensor.low == tensor.high || (!tensor.used && !result)) continue;
    if (tensors[i]->data == nullptr) return refuse(function, i, "has a null data pointer");
    bases[i] = first_element(*tensors[i]);
    const stride0_parameter& type = function.parameters[i];
    const int alignment = type.bits / (type.code == kDLComplex ? 16 : 8);
    if ((reinterpret_cast<uintptr_t>(bases[i]) & (alignment - 1)) != 0)
      return refuse(function, i, "is not aligned for its element type");
    for (int other = 0; other < i && result; ++other) {
      if (bases[other] == nullptr || !spans_meet(plan, bases, i, other)) continue;
      if (other < function.arguments) {
        in_place = true;
      } else if (!results_interleave(function, plan, bases, i, other)) {
        return fail(Refused, "results %d and %d overlap", other - function.arguments,
                    i - function.arguments);
      }
    }
  }
  return Done;
}

/// Copies the arguments that the results would overwrite too early, then runs.
Status execute_in_place(Request request, char** bases, const stride0_options& options) {
  request.in_place = true;
  const PlanLease lease(request);
  if (lease.status() != Done) return lease.status();
  const stride0_function& function = *request.function;
  const Plan& plan = lease.plan();
  void* copies[max_parameters];
  Status status = Done;
  int copied = 0;
  for (int i = 0; i < function.arguments && status == Done; ++i) {
    if (bases[i] == nullptr || is_safe_in_place(function, plan, bases, i)) continue;
    const TensorPlan& tensor = plan.tensors[i];
    char* const copy = static_cast<char*>(std::malloc(tensor.high - tensor.low));
    if (copy == nullptr) {
      status =
          fail(OutOfMemory, "cannot allocate a copy of argument %d, which a result overlaps", i);
      break;
    }
    copies[copied++] = std::memcpy(copy, bases[i] + tensor.low, tensor.high - tensor.low);
    bases[i] = copy - tensor.low;
  }
  if (status == Done) status = execute_on_cpu(function, plan, bases, options);
  while (copied > 0) std::free(copies[--copied]);
  return status;
}

}  // namespace
}  // namespace stride0::runtime

using namespace stride0::runtime;

int stride0_call(const stride0_function* function, const stride0_options* given,
                 const DLTensor* const* tensors) {
  stride0_options options{};
  if (given != nullptr) {
    if (given->size < sizeof given->size)
      return fail(Refused, "options->size must be set to sizeof *options");
    std::memcpy(&options, given, std::min(given->size, sizeof options));
    if (options.threads < 0)
      return fail(Refused, "options->threads is %d, which is negative", options.threads);
  }
  options.threads =
      std::min(options.threads == 0 ? machine().threads : options.threads, max_threads);

  const int count = function->arguments + function->results;
  if (const Status status = check_readable(*function, tensors, count)) return status;
  const Request request{function, tensors, Goal::Launch, options.threads, false};
  const PlanLease lease(request);
  if (lease.status() != Done) return lease.status();

  char* sources[max_parameters - constant_source];
  char** const bases = sources - constant_source;
  bool in_place = false;
  if (const Status status = check_addresses(*function, lease.plan(), tensors, bases, in_place))
    return status;
  if (function->device != nullptr)
    return execute_on_device({*function, lease.plan(), tensors, bases, options.stream, in_place});
  if (in_place) return execute_in_place(request, bases, options);
  return execute_on_cpu(*function, lease.plan(), bases, options);
}

int stride0_shapes(const stride0_function* function, const DLTensor* const* arguments,
                   stride0_shape* const* shapes) {
  if (const Status status = check_readable(*function, arguments, function->arguments))
    return status;
  for (int i = 0; i < function->results; ++i)
    if (shapes[i] == nullptr)
      return refuse(*function, function->arguments + i, "is a null pointer");
  const PlanLease lease({function, arguments, Goal::Shapes, 1, false});
  if (lease.status() != Done) return lease.status();
  for (int i = 0; i < function->results; ++i) {
    const List shape = lease.plan().tensors[function->arguments + i].shape;
    shapes[i]->ndim = static_cast<int32_t>(shape.size());
    std::ranges::copy(shape, shapes[i]->shape);
  }
  return Done;
}
