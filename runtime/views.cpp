// Data movement as changes of views.
#include "runtime/integers.h"
#include "runtime/planner.h"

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

int64_t scratch_size(const View& view) { return round_up(view.count * view.bytes, 256); }

}  // namespace

View dense_view(Planner& planner, int source, int64_t offset, int bytes, List shape) {
  View view =
      with_shape(planner, {source, bytes, bytes, offset, {}, 0, {}, {}}, shape, shape.size());
  int64_t stride = view.count * bytes;
  for (size_t axis = 0; axis < shape.size() && view.count > 0; ++axis)
    push(view, shape[axis], stride /= shape[axis], axis);
  return view;
}

View tensor_view(Planner& planner, int index) {
  const TensorPlan& tensor = planner.plan.tensors[index];
  const int bytes = planner.request.function->parameters[index].bits / 8;
  View view = dense_view(planner, index, 0, bytes, tensor.shape);
  if (!tensor.strides.empty())
    for (Factor& factor : view.factors) factor.stride = tensor.strides[factor.axis];
  if (planner.request.function->parameters[index].code == kDLComplex) view.component = bytes / 2;
  return view;
}

View scratch_view(Planner& planner, int bytes, List shape) {
  View view = dense_view(planner, scratch_source, 0, bytes, shape);
  const int64_t size = scratch_size(view);
  for (Planner::Gap** gap = &planner.free_scratch; *gap != nullptr; gap = &(*gap)->next) {
    if ((*gap)->bytes != size) continue;
    view.offset = (*gap)->offset;
    *gap = (*gap)->next;
    return view;
  }
  view.offset = planner.plan.scratch_bytes;
  planner.plan.scratch_bytes += size;
  if (planner.plan.scratch_bytes > int64_t{1} << 61)
    planner.stop(fail(OutOfMemory, "the intermediate values are too large"));
  return view;
}

void release_scratch(Planner& planner, const View& view) {
  auto& gap = planner.make<Planner::Gap>();
  gap = {planner.free_scratch, view.offset, scratch_size(view)};
  planner.free_scratch = &gap;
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

View reshape_view(Planner& planner, const View& view, List shape) {
  View result = with_shape(planner, view, shape, view.factors.size() + shape.size());
  size_t next = view.factors.size();
  Factor run{1, 0, 0};
  for (size_t axis = shape.size(); axis-- > 0 && result.count > 0;) {
    for (int64_t needed = shape[axis]; needed > 1;) {
      if (run.extent == 1) {
        run = view.factors[--next];
        while (next > 0 && view.factors[next - 1].stride == run.stride * run.extent)
          run.extent *= view.factors[--next].extent;
      }
      const int64_t taken = std::min(needed, run.extent);
      if (needed % taken != 0 || run.extent % taken != 0)
        return reshape_view(planner, densify(planner, view), shape);
      push(result, taken, run.stride, axis);
      needed /= taken;
      run = {run.extent / taken, run.stride * taken, 0};
    }
  }
  std::ranges::reverse(result.factors);
  return result;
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

View gather_view(Planner& planner, View view, List indices, List batch, List axes, List sizes) {
  const auto shape = planner.make<int64_t>(std::ssize(batch) + std::ssize(sizes));
  std::ranges::copy(sizes, std::ranges::copy(batch, shape.begin()).out);
  View result = with_shape(planner, view, shape, shape.size());
  if (result.count == 0) return result;
  if (std::ranges::adjacent_find(view.factors, {}, &Factor::axis) != view.factors.end())
    return gather_view(planner, densify(planner, view), indices, batch, axes, sizes);

  const auto start_of = [&](int64_t entry) {
    int64_t offset = view.offset;
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t last = view.shape[axes[i]] - sizes[axes[i]];
      const int64_t index = std::clamp<int64_t>(indices[entry * axes.size() + i], 0, last);
      offset += offset_along(factors_of(view, axes[i]), index);
    }
    return offset;
  };
  View starts = dense_view(planner, view.source, start_of(0), 1, batch);
  for (Factor& factor : starts.factors) factor.stride = start_of(factor.stride) - starts.offset;
  View slice = with_shape(planner, view, sizes, sizes.size());
  for (const Factor& factor : view.factors)
    push(slice, sizes[factor.axis], factor.stride, factor.axis);

  bool evenly_spaced = true;
  for (int64_t entry = 0; entry < starts.count && evenly_spaced; ++entry)
    evenly_spaced = start_of(entry) == offset_of(starts, entry);
  if (evenly_spaced) {
    result.offset = starts.offset;
    for (const Factor& factor : starts.factors)
      push(result, factor.extent, factor.stride, factor.axis);
    for (const Factor& factor : slice.factors)
      push(result, factor.extent, factor.stride, factor.axis + batch.size());
    return result;
  }

  result = scratch_view(planner, view.bytes, shape);
  View place = dense_view(planner, scratch_source, result.offset, view.bytes, sizes);
  for (int64_t entry = 0; entry < starts.count; ++entry, place.offset += place.count * view.bytes) {
    slice.offset = start_of(entry);
    add_copy(planner, slice, place);
  }
  return result;
}

}  // namespace stride0::runtime
