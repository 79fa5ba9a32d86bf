// The entry points that generated libraries forward to.
#include <algorithm>
#include <cstring>

#include "runtime/cpu/execute.h"
#include "runtime/cpu/pool.h"
#include "runtime/gpu/device.h"
#include "runtime/machine.h"
#include "runtime/plan/overlap.h"
#include "runtime/plan/plan_cache.h"
#include "runtime/record/recorder.h"
#include "runtime/resources.h"
#include "runtime/shapes/tensors.h"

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

Status execute(const Request& request, const Plan& plan, char** addresses,
               const stride0_options& options) {
  const stride0_function& function = *request.function;
  return function.device != nullptr ? execute_on_device({function, plan, request.tensors, addresses,
                                                         options.stream, options.cancel})
                                    : execute_on_cpu(function, plan, addresses, options);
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
  if (options.resources == nullptr) options.resources = &own_resources;
  static constexpr int never = 0;
  if (options.cancel == nullptr) options.cancel = &never;

  const int count = function->arguments + function->results;
  if (const Status status = check_readable(*function, tensors, count)) return status;
  Request request{function, tensors, Goal::Launch, options.threads};
  request.needs_the_host = function->device != nullptr && options.cancel != &never;
  const PlanLease lease(request);
  if (lease.status() != Done) return lease.status();
  const Whereabouts& whereabouts = lease.whereabouts();
  if (const Status status = locate_tensors(request, lease.plan(), whereabouts)) return status;
  if (is_recording.load(std::memory_order_relaxed)) record_call(*function, tensors);
  if (request.placements == nullptr)
    return execute(request, lease.plan(), whereabouts.addresses, options);

  const PlanLease in_place(request);
  if (in_place.status() != Done) return in_place.status();
  return execute(request, in_place.plan(), whereabouts.addresses, options);
}

int stride0_shapes(const stride0_function* function, const DLTensor* const* arguments,
                   stride0_shape* const* shapes) {
  if (const Status status = check_readable(*function, arguments, function->arguments))
    return status;
  for (int i = 0; i < function->results; ++i)
    if (shapes[i] == nullptr)
      return refuse(*function, function->arguments + i, "is a null pointer");
  const PlanLease lease({function, arguments, Goal::Shapes, 1});
  if (lease.status() != Done) return lease.status();
  for (int i = 0; i < function->results; ++i) {
    const List shape = lease.plan().tensors[function->arguments + i].shape;
    shapes[i]->ndim = static_cast<int32_t>(shape.size());
    std::ranges::copy(shape, shapes[i]->shape);
  }
  return Done;
}
