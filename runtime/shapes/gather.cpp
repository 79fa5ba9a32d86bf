#include "runtime/shapes/gather.h"

#include <array>

#include "runtime/shapes/nest.h"

namespace stride0::runtime {
namespace {

/// The byte offsets of the starts, without looking at each. None unless they are evenly spaced.
std::optional<View> spaced_starts(Planner& planner, const View& view, const Gather& gather,
                                  int64_t count) {
  if (gather.indices.size() != gather.axes.size()) return std::nullopt;
  const auto constant = [&](int64_t value) { return progression(planner, value, 0, count); };
  const auto then = [&](const std::optional<Progression>& a, IntegerOp op, const Progression& b) {
    return a ? apply(planner, {op}, std::array{*a, b}) : std::nullopt;
  };
  std::optional<Progression> total = constant(0);
  for (size_t i = 0; i < gather.axes.size() && total; ++i) {
    const int64_t axis = gather.axes[i];
    std::optional<Progression> index = gather.indices[i].as_progression(planner, count);
    index = then(index, IntegerOp::Maximum, constant(0));
    index = then(index, IntegerOp::Minimum, constant(view.shape[axis] - gather.sizes[axis]));
    index = then(index, IntegerOp::Multiply, constant(stride_of(view, axis)));
    total = then(index, IntegerOp::Add, *total);
  }
  return total ? reshape_in_place(planner, *total, gather.batch) : std::nullopt;
}

/// The byte offset of one start.
int64_t start_at(Planner& planner, const View& view, const Gather& gather, int64_t entry) {
  const size_t width = gather.axes.size();
  int64_t offset = 0;
  for (size_t i = 0; i < width; ++i) {
    const int64_t axis = gather.axes[i];
    const int64_t index = gather.indices.size() == width
                              ? gather.indices[i].list(planner)[entry]
                              : gather.indices[0].list(planner)[entry * width + i];
    offset += std::clamp<int64_t>(index, 0, view.shape[axis] - gather.sizes[axis]) *
              stride_of(view, axis);
  }
  return offset;
}

}  // namespace

View gather_view(Planner& planner, View view, const Gather& gather) {
  if (has_split_axis(view)) view = densify(planner, view);
  View starts = dense_view(planner, nullptr, 0, 1, gather.batch);
  const View any_slices = slices_at(planner, view, starts, gather.sizes);
  if (any_slices.count == 0) return any_slices;
  if (starts.count > 1)
    if (const std::optional<View> spaced = spaced_starts(planner, view, gather, starts.count))
      return slices_at(planner, view, *spaced, gather.sizes);

  // A table may be evenly spaced too: guess from its first entries, and check them all.
  const auto start = [&](int64_t entry) { return start_at(planner, view, gather, entry); };
  starts.offset = start(0);
  for (Factor& factor : starts.factors) factor.stride = start(factor.stride) - starts.offset;
  int64_t agreed = 1;
  while (agreed < starts.count && start(agreed) == offset_of(starts, agreed)) ++agreed;
  if (agreed == starts.count) return slices_at(planner, view, starts, gather.sizes);

  const View result = scratch_view(planner, view.bytes, any_slices.shape);
  View from = slices_at(planner, view, dense_view(planner, nullptr, 0, 1, {}), gather.sizes);
  View to = dense_view(planner, result.memory, 0, view.bytes, gather.sizes);
  for (int64_t entry = 0; entry < starts.count; ++entry, to.offset += to.count * view.bytes) {
    from.offset = view.offset + start(entry);
    add_copy(planner, from, to);
  }
  return result;
}

}  // namespace stride0::runtime
