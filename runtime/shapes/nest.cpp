#include "runtime/shapes/nest.h"

#include <bit>
#include <ranges>

#include "runtime/plan/footprint.h"

namespace stride0::runtime {
namespace {

/// Makes the loop axes the common refinement of all operands' factors, if there is one.
bool refine(Step& step, std::span<const View> views) {
  Runs runs[max_operands];
  for (size_t i = 0; i < views.size(); ++i) runs[i] = Runs(views[i].factors);
  step.rank = 0;
  for (int64_t left = step.elements; left > 1; left /= step.extents[step.rank++]) {
    int64_t& extent = step.extents[step.rank] = left;
    for (size_t i = 0; i < views.size(); ++i) extent = std::min(extent, runs[i].current().extent);
    for (size_t i = 0; i < views.size(); ++i) {
      step.operands[i].strides[step.rank] = runs[i].current().stride;
      if (!runs[i].take(extent)) return false;
    }
  }
  return !step.kernel->counts || step.rank <= 1;
}

/// Whether two inputs take nearly the same elements.
bool are_shifts(const Step& step, const Operand& own, const Operand& other) {
  return other.memory == own.memory &&
         std::equal(own.strides, own.strides + step.rank, other.strides) &&
         std::abs(other.offset - own.offset) < distinct_bytes(step, own) / 8 &&
         Footprint({}, step, own).may_meet({{}, step, other});
}

/// Of an earlier input.
bool is_a_shift(const Step& step, int input) {
  return input < step.kernel->inputs &&
         std::ranges::any_of(
             step.inputs().first(input),
             [&](const Operand& other) { return are_shifts(step, step.operands[input], other); });
}

/// Gives the axes from the rank up to `end` an extent of 1. A nest has at least one axis.
void pad_axes(Step& step, int64_t end) {
  for (int64_t axis = step.rank; axis < end; ++axis) {
    step.extents[axis] = 1;
    for (Operand& operand : step.all()) operand.strides[axis] = axis == 0 ? operand.bytes : 0;
  }
  step.rank = std::max(step.rank, 1);
}

}  // namespace

void move_axis(Step& step, int from, int to) {
  const auto move = [&](int64_t* values) {
    const int64_t moved = values[from];
    for (int axis = from; axis != to; axis += from < to ? 1 : -1)
      values[axis] = values[axis + (from < to ? 1 : -1)];
    values[to] = moved;
  };
  move(step.extents);
  for (Operand& operand : step.all()) move(operand.strides);
}

void order_and_merge(Step& step) {
  const int64_t* const leading = step.outputs()[0].strides;
  const int unmerged = step.rank;
  for (int axis = 0; axis < step.rank; ++axis) {
    if (leading[axis] < 0) {
      for (Operand& operand : step.all()) {
        operand.offset += operand.strides[axis] * (step.extents[axis] - 1);
        operand.strides[axis] = -operand.strides[axis];
      }
    }
    move_axis(step, axis, int(std::upper_bound(leading, leading + axis, leading[axis]) - leading));
  }
  for (int axis = step.rank - 1; axis > 0; --axis) {
    if (!std::ranges::all_of(step.all(), [&](const Operand& operand) {
          return operand.strides[axis] == operand.strides[axis - 1] * step.extents[axis - 1];
        }))
      continue;
    step.extents[axis - 1] *= step.extents[axis];
    move_axis(step, axis, --step.rank);
  }
  pad_axes(step, unmerged);
}

int64_t distinct_bytes(const Step& step, const Operand& operand) {
  int64_t bytes = operand.bytes;
  for (int axis = 0; axis < step.rank; ++axis)
    if (operand.strides[axis] != 0) bytes *= step.extents[axis];
  // A table may be met at another place each time.
  if (operand.spread.exists())
    bytes =
        std::min(bytes + operand.spread.high - operand.spread.low, step.elements * operand.bytes);
  return std::min(bytes, int64_t{1} << 56);
}

int64_t touched_bytes(const Step& step, std::optional<Memory::Kind> left_out) {
  int64_t bytes = 0;
  for (int i = 0; i < step.operand_count(); ++i)
    if (step.operands[i].memory->kind != left_out && !is_a_shift(step, i))
      bytes += distinct_bytes(step, step.operands[i]);
  return bytes;
}

bool reads_shifts(const Step& step) {
  return std::ranges::any_of(std::views::iota(0, step.kernel->inputs),
                             [&](int input) { return is_a_shift(step, input); });
}

bool trails_a_shift(const Step& step, int input) {
  const Operand& own = step.operands[input];
  return input < step.kernel->inputs && std::ranges::any_of(
                                            step.inputs(),
                                            [&](const Operand& other) {
                                              return other.offset > own.offset &&
                                                     are_shifts(step, own, other);
                                            });
}

Step* add_map(Planner& planner, StageKind kind, int kernel, std::span<View> operands) {
  if (operands.back().count == 0 || planner.request.goal == Goal::Shapes) return nullptr;
  Step& step = planner.new_step(kind, kernel);
  step.elements = operands.back().count;
  step.operands = planner.keep<Operand>(std::ssize(operands)).data();

  auto most_axes = static_cast<int64_t>(operands.back().shape.size());
  for (const View& view : operands)
    if (has_split_axis(view)) most_axes += std::ssize(view.factors);
  most_axes = std::min<int64_t>(most_axes, std::bit_width(uint64_t(step.elements)));
  most_axes = std::max<int64_t>(most_axes, max_kernel_rank);
  step.extents = planner.keep<int64_t>(most_axes).data();
  for (Operand& operand : step.all()) operand.strides = planner.keep<int64_t>(most_axes).data();

  if (!refine(step, operands)) {
    // With one factor for each axis, all operands agree. Outputs never have more.
    for (View& view : operands.first(step.kernel->inputs))
      if (has_split_axis(view)) view = densify(planner, view);
    refine(step, operands);
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    const View& view = operands[i];
    step.operands[i] = {view.memory, view.bytes, view.offset, step.operands[i].strides,
                        false,       view.spread};
    if (view.memory->kind == Memory::Tensor) planner.plan.tensors[view.memory->tensor].used = true;
  }
  pad_axes(step, most_axes);
  if (!step.kernel->counts && kind != StageKind::Scatter) order_and_merge(step);
  planner.insert(step);
  return &step;
}

void read_from_copy(Planner& planner, Operand& input, List shape) {
  const auto stride = [&](const Factor& factor) -> int64_t& {
    return input.strides[std::ssize(shape) - 1 - factor.axis];
  };
  View part = dense_view(planner, input.memory, input.offset, input.bytes, shape);
  for (Factor& factor : part.factors) factor.stride = stride(factor);
  const View copy = densify(planner, part);
  input.memory = copy.memory;
  input.offset = 0;
  for (const Factor& factor : copy.factors) stride(factor) = factor.stride;
}

void add_copy(Planner& planner, const View& from, const View& to) {
  // A complex number is only as aligned as its parts, so it is copied part by part.
  const bool complex = from.component != from.bytes || to.component != to.bytes;
  for (int part = 0; part < (complex ? 2 : 1); ++part) {
    View operands[] = {complex ? component_view(from, part) : from,
                       complex ? component_view(to, part) : to};
    add_map(planner, StageKind::Copy, std::countr_zero(static_cast<unsigned>(operands[0].bytes)),
            operands);
  }
}

}  // namespace stride0::runtime
