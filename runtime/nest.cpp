// From views of one shape to a loop nest with as few axes as possible, and its pattern.
#include <bit>

#include "runtime/planner.h"

namespace stride0::runtime {
namespace {

constexpr int64_t longest_fixed_stride = 4;

/// Makes the loop axes the common refinement of all operands' factors, if there is one.
bool refine(Step& step, std::span<const View> views) {
  size_t next[max_operands];
  Factor run[max_operands];
  for (size_t i = 0; i < views.size(); ++i) {
    next[i] = views[i].factors.size();
    run[i] = {1, 0, 0};
  }
  step.rank = 0;
  for (int64_t left = step.elements; left > 1; left /= step.extents[step.rank++]) {
    int64_t extent = left;
    for (size_t i = 0; i < views.size(); ++i) {
      const std::span<const Factor> factors = views[i].factors;
      if (run[i].extent == 1) {
        run[i] = factors[--next[i]];
        while (next[i] > 0 && factors[next[i] - 1].stride == run[i].stride * run[i].extent)
          run[i].extent *= factors[--next[i]].extent;
      }
      extent = std::min(extent, run[i].extent);
    }
    step.extents[step.rank] = extent;
    for (size_t i = 0; i < views.size(); ++i) {
      if (run[i].extent % extent != 0) return false;
      step.operands[i].strides[step.rank] = run[i].stride;
      run[i] = {run[i].extent / extent, run[i].stride * extent, 0};
    }
  }
  return step.kernel->counts == 0 || step.rank <= 1;
}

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

/// Walks the first output forwards in memory, then merges what every operand allows.
void order_and_merge(Step& step) {
  const int64_t* const leading = step.outputs()[0].strides;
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
}

bool jumps(const Operand& operand) {
  return std::abs(operand.strides[0]) > longest_fixed_stride * operand.bytes;
}

/// Puts second the axis along which a transposed input is dense, so that tiles can cover both.
void pair_transposed_axis(Step& step) {
  for (const Operand& input : step.inputs())
    for (int axis = 1; axis < step.rank && jumps(input); ++axis)
      if (input.strides[axis] == input.bytes) {
        move_axis(step, axis, 1);
        return;
      }
}

bool outputs_interleave(const Step& step) {
  const std::span<const Operand> outputs = step.outputs();
  const Operand& first = outputs[0];
  if (outputs.size() < 2 || first.strides[0] != std::ssize(outputs) * first.bytes) return false;
  for (int64_t i = 1; i < std::ssize(outputs); ++i)
    if (outputs[i].source != first.source || outputs[i].bytes != first.bytes ||
        outputs[i].offset != first.offset + i * first.bytes ||
        !std::equal(first.strides, first.strides + step.rank, outputs[i].strides))
      return false;
  return true;
}

void classify(const Step& step, const Operand& operand, char* letters) {
  const int64_t stride = operand.strides[0] / operand.bytes;
  if (jumps(operand) && operand.strides[1] == operand.bytes) {
    letters[0] = step::transposed;
    letters[1] = step.rank > 2 && operand.strides[2] == 0 ? row::repeats : row::apart;
    return;
  }
  if (stride >= 0 && stride <= longest_fixed_stride) {
    letters[0] = static_cast<char>('0' + stride);
  } else {
    letters[0] = stride == -1 ? step::reversed : step::strided;
  }
  const int64_t row_bytes = stride == 0 ? operand.bytes : operand.strides[0] * step.extents[0];
  if (step.rank == 1) {
    letters[1] = stride == 0 ? row::repeats : row::packed;
  } else if (operand.strides[1] == 0) {
    letters[1] = row::repeats;
  } else {
    letters[1] = operand.strides[1] == row_bytes ? row::packed : row::apart;
  }
}

void find_pattern(Step& step) {
  Pattern& pattern = step.pattern;
  char* letters = pattern.access;
  for (const Operand& operand : step.all()) {
    classify(step, operand, letters);
    letters += 2;
    int64_t bytes = operand.bytes;
    for (int axis = 0; axis < step.rank; ++axis)
      if (operand.strides[axis] != 0) bytes *= step.extents[axis];
    step.bytes_touched += std::min(bytes, int64_t{1} << 56);
  }
  if (outputs_interleave(step))
    for (size_t i = step.inputs().size(); i < step.all().size(); ++i)
      pattern.access[2 * i] = step::interleaved;
  pattern.inner = step.extents[0];
  pattern.axes = step.rank;
  pattern.size_class = static_cast<SizeClass>(
      std::ranges::upper_bound(size_class_limits, step.bytes_touched) - size_class_limits);
}

/// Moves a list that a kernel reads into scratch memory that no other value ever uses.
void upload(Planner& planner, View& view) {
  if (view.list.empty()) return;
  auto& entry = planner.make<Upload>();
  entry = {planner.plan.uploads, view.list, planner.plan.scratch_bytes};
  planner.plan.uploads = &entry;
  planner.plan.scratch_bytes += static_cast<int64_t>(view.list.size_bytes() + 255) / 256 * 256;
  view.source = scratch_source;
  view.offset += entry.offset;
  view.list = {};
}

}  // namespace

void add_stage(Planner& planner, int kernel, std::span<View> operands) {
  if (operands.back().count == 0 || planner.request.goal == Goal::Shapes) return;
  auto& step = planner.make<Step>();
  step.kernel_index = kernel;
  step.kernel = &planner.request.function->kernels[kernel];
  step.elements = operands.back().count;
  step.operands = planner.make<Operand>(std::ssize(operands)).data();

  auto most_axes = static_cast<int64_t>(operands.back().shape.size());
  for (View& view : operands) {
    upload(planner, view);
    most_axes += std::ssize(view.factors);
  }
  most_axes = std::min<int64_t>(most_axes, std::bit_width(uint64_t(step.elements)));
  most_axes = std::max<int64_t>(most_axes, max_kernel_rank);
  step.extents = planner.make<int64_t>(most_axes).data();
  for (Operand& operand : step.all()) operand.strides = planner.make<int64_t>(most_axes).data();

  if (!refine(step, operands)) {
    // With one factor for each axis, all operands agree. Outputs never have more.
    for (View& view : operands.first(step.kernel->inputs))
      if (std::ranges::adjacent_find(view.factors, {}, &Factor::axis) != view.factors.end())
        view = densify(planner, view);
    refine(step, operands);
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    const View& view = operands[i];
    step.operands[i] = {view.source, view.bytes, view.offset, step.operands[i].strides};
    if (view.source >= 0) planner.plan.tensors[view.source].used = true;
  }
  if (step.kernel->counts == 0) order_and_merge(step);
  for (int64_t axis = step.rank; axis < most_axes; ++axis) {
    step.extents[axis] = 1;
    for (Operand& operand : step.all()) operand.strides[axis] = axis == 0 ? operand.bytes : 0;
  }
  step.rank = std::max(step.rank, 1);
  pair_transposed_axis(step);
  find_pattern(step);
  if (planner.request.goal == Goal::Launch) choose_launch(planner, step);
  *planner.next_step = &step;
  planner.next_step = &step.next;
}

void add_copy(Planner& planner, const View& from, const View& to) {
  // A complex number is only as aligned as its parts, so it is copied part by part.
  const bool complex = from.component != from.bytes || to.component != to.bytes;
  for (int part = 0; part < (complex ? 2 : 1); ++part) {
    View operands[] = {complex ? component_view(from, part) : from,
                       complex ? component_view(to, part) : to};
    add_stage(planner, std::countr_zero(static_cast<unsigned>(operands[0].bytes)), operands);
  }
}

}  // namespace stride0::runtime
