#include "runtime/shapes/views.h"

#include "runtime/integers.h"
#include "runtime/shapes/nest.h"

namespace stride0::runtime {
namespace {

View with_shape(Planner& planner, View view, List shape, size_t factors) {
  view.shape = shape;
  view.count = count_elements(shape.data(), std::ssize(shape));
  if (view.count < 0 || shape.size() > STRIDE0_MAX_RANK) {
    fail(Refused, "no tensor can have the shape [");
    append_to_error(shape);
    append_to_error("]");
    planner.stop(Refused);
  }
  view.factors = planner.make<Factor>(static_cast<int64_t>(factors)).first(0);
  return view;
}

void push(View& view, int64_t extent, int64_t stride, size_t axis) {
  if (extent == 1 || view.count == 0) return;
  view.factors = {view.factors.data(), view.factors.size() + 1};
  view.factors.back() = {extent, stride, static_cast<int>(axis)};
}

std::span<Factor> factors_of(const View& view, size_t axis) {
  const auto range = std::ranges::equal_range(view.factors, int(axis), {}, &Factor::axis);
  return {range.begin(), range.end()};
}

int64_t offset_along(std::span<const Factor> factors, int64_t index) {
  int64_t offset = 0;
  for (size_t i = factors.size(); i-- > 0; index /= factors[i].extent)
    offset += index % factors[i].extent * factors[i].stride;
  return offset;
}

}  // namespace

Memory& new_scratch(Planner& planner, int64_t bytes) {
  return planner.keep<Memory>(1)[0] = {.kind = Memory::Scratch, .bytes = bytes};
}

View dense_view(Planner& planner, Memory* memory, int64_t offset, int bytes, List shape) {
  // No real number is wider than 8 bytes.
  View view = with_shape(planner, {memory, bytes, std::min(bytes, 8), offset}, shape, shape.size());
  int64_t stride = view.count * bytes;
  for (size_t axis = 0; axis < shape.size() && view.count > 0; ++axis)
    push(view, shape[axis], stride /= shape[axis], axis);
  return view;
}

View tensor_view(Planner& planner, int index) {
  const TensorPlan& tensor = planner.plan.tensors[index];
  const int bytes = bytes_for_bits(planner.request.function->parameters[index].bits);
  View view = dense_view(planner, &planner.tensor_memory[index], 0, bytes, tensor.shape);
  if (!tensor.strides.empty())
    for (Factor& factor : view.factors) factor.stride = tensor.strides[factor.axis];
  if (planner.request.function->parameters[index].code == kDLComplex) view.component = bytes / 2;
  return view;
}

View scratch_view(Planner& planner, int bytes, List shape) {
  View view = dense_view(planner, nullptr, 0, bytes, shape);
  view.memory = &new_scratch(planner, view.count * bytes);
  const auto own_shape = planner.make<int64_t>(std::ssize(shape));
  std::ranges::copy(shape, own_shape.begin());
  view.memory->shape = own_shape;
  return view;
}

View aligned_view(Planner& planner, int bytes, List shape) {
  constexpr int64_t line = 64;
  if (shape.size() < 2 || shape.back() < shortest_padded_row / bytes || shape.back() > INT32_MAX)
    return scratch_view(planner, bytes, shape);
  const auto padded = planner.make<int64_t>(std::ssize(shape));
  const auto steps = planner.make<int64_t>(std::ssize(shape));
  std::ranges::copy(shape, padded.begin());
  std::ranges::fill(steps, 1);
  padded.back() = round_up(shape.back(), line / bytes);
  return slice_view(planner, scratch_view(planner, bytes, padded),
                    planner.make<int64_t>(std::ssize(shape)), shape, steps);
}

View counter_view(Planner& planner, List shape, int axis) {
  if (shape[axis] > INT32_MAX)
    planner.stop(fail(Refused, "an iota may have at most %d elements along its axis", INT32_MAX));
  Memory& memory = planner.keep<Memory>(1)[0] = {.kind = Memory::Counter};
  View view = dense_view(planner, &memory, 0, sizeof(int32_t), shape);
  for (Factor& factor : view.factors) factor.stride = factor.axis == axis ? view.bytes : 0;
  return view;
}

View component_view(View view, int part) {
  view.component = view.bytes /= 2;
  view.offset += static_cast<int64_t>(part) * view.bytes;
  return view;
}

bool is_dense(const View& view) {
  int64_t stride = view.count * view.bytes;
  return std::ranges::all_of(view.factors, [&](const Factor& factor) {
    return factor.stride == (stride /= factor.extent);
  });
}

bool has_split_axis(const View& view) {
  return std::ranges::adjacent_find(view.factors, {}, &Factor::axis) != view.factors.end();
}

int64_t stride_of(const View& view, int64_t axis) {
  const std::span<const Factor> factors = factors_of(view, axis);
  return factors.empty() ? 0 : factors[0].stride;
}

int64_t offset_of(const View& view, int64_t index) {
  return view.offset + offset_along(view.factors, index);
}

View densify(Planner& planner, const View& view) {
  View dense = scratch_view(planner, view.bytes, view.shape);
  dense.component = view.component;
  add_copy(planner, view, dense);
  return dense;
}

View broadcast_view(Planner& planner, const View& view, List shape, const List* axes) {
  View result = with_shape(planner, view, shape, view.factors.size() + shape.size());
  const int64_t added = std::ssize(shape) - std::ssize(view.shape);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t from = axes ? std::ranges::find(*axes, axis) - axes->begin() : axis - added;
    if (from < 0 || from >= std::ssize(view.shape) || view.shape[from] == 1) {
      push(result, shape[axis], 0, axis);
    } else {
      for (const Factor& factor : factors_of(view, from))
        push(result, factor.extent, factor.stride, axis);
    }
  }
  return result;
}

std::optional<View> reshape_in_place(Planner& planner, const View& view, List shape) {
  View result = with_shape(planner, view, shape, view.factors.size() + shape.size());
  Runs runs(view.factors);
  for (size_t axis = shape.size(); axis-- > 0 && result.count > 0;) {
    for (int64_t needed = shape[axis]; needed > 1;) {
      const Factor run = runs.current();
      const int64_t taken = std::min(needed, run.extent);
      if (needed % taken != 0 || !runs.take(taken)) return std::nullopt;
      push(result, taken, run.stride, axis);
      needed /= taken;
    }
  }
  std::ranges::reverse(result.factors);
  return result;
}

View reshape_view(Planner& planner, const View& view, List shape) {
  const std::optional<View> result = reshape_in_place(planner, view, shape);
  return result ? *result : reshape_view(planner, densify(planner, view), shape);
}

View slice_view(Planner& planner, View view, List starts, List shape, List steps) {
  View result = with_shape(planner, view, shape, view.factors.size());
  for (size_t axis = 0; axis < shape.size() && result.count > 0; ++axis) {
    const std::span<Factor> factors = factors_of(view, axis);
    result.offset += offset_along(factors, starts[axis]);
    if (shape[axis] == 1) continue;
    if (shape[axis] == view.shape[axis]) {
      for (const Factor& factor : factors)
        push(result, factor.extent, factor.stride * steps[axis], axis);
      continue;
    }
    const auto seam =
        std::ranges::adjacent_find(factors, [](const Factor& outer, const Factor& inner) {
          return outer.stride != inner.stride * inner.extent;
        });
    if (seam != factors.end())
      return slice_view(planner, densify(planner, view), starts, shape, steps);
    push(result, shape[axis], factors.back().stride * steps[axis], axis);
  }
  return result;
}

View windows_view(Planner& planner, const View& view, List shape, List steps, List dilations) {
  if (has_split_axis(view))
    return windows_view(planner, densify(planner, view), shape, steps, dilations);
  View result = with_shape(planner, view, shape, shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const size_t from = axis % steps.size();
    // A step that is never taken may be of any size.
    const int64_t step =
        shape[axis] <= 1 || result.count == 0 ? 0 : (axis == from ? steps : dilations)[from];
    push(result, shape[axis], stride_of(view, static_cast<int64_t>(from)) * step, axis);
  }
  return result;
}

View plain_view(Planner& planner, const View& view, bool dense) {
  return has_split_axis(view) || (dense && !is_dense(view)) ? densify(planner, view) : view;
}

View table_view(Planner& planner, const View& plain, List window) {
  View table = with_shape(planner, plain, window, window.size());
  for (int64_t axis = 0; axis < std::ssize(window); ++axis) {
    const int64_t stride = stride_of(plain, axis);
    push(table, window[axis], stride, axis);
    (stride < 0 ? table.spread.low : table.spread.high) +=
        stride * (plain.shape[axis] - window[axis]);
  }
  return table;
}

View slices_at(Planner& planner, const View& view, const View& starts, List sizes) {
  const auto shape = planner.make<int64_t>(std::ssize(starts.shape) + std::ssize(sizes));
  std::ranges::copy(sizes, std::ranges::copy(starts.shape, shape.begin()).out);
  View result = with_shape(planner, view, shape, starts.factors.size() + sizes.size());
  result.offset += starts.offset;
  for (const Factor& factor : starts.factors)
    push(result, factor.extent, factor.stride, factor.axis);
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis)
    push(result, sizes[axis], stride_of(view, axis), starts.shape.size() + axis);
  return result;
}

}  // namespace stride0::runtime
