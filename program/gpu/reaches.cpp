#include "program/gpu/reaches.h"

#include <algorithm>

namespace stride0 {
namespace {

/// Farther shifts and longer steps leave a tile nothing of its own.
constexpr int64_t farthest = 64;

std::optional<std::vector<int64_t>> constants_in(Assembler& code, Register list, size_t count) {
  std::vector<int64_t> values;
  for (const Register entry : code.spread(list, static_cast<int64_t>(count))) {
    const std::optional<int64_t> value = code.value_of(entry);
    if (!value || *value < 0 || *value > farthest) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

/// A view whose axes each move along one of its memory's.
struct Trace {
  struct Axis {
    Register extent;
    size_t along;
    int64_t step;
  };
  std::vector<Axis> axes;
  std::vector<int64_t> shifts;
  Registers conditions;

  /// One slice at constant indices, which is how JAX slices with symbolic shapes.
  bool gather(Assembler& code, const Registers& operands) {
    const std::optional<Registers> batch = code.entries(operands[1]);
    const std::optional<Registers> indexed = code.entries(operands[2]);
    if (!batch || !indexed || code.value_of(code.count(operands[1])) != 1) return false;
    const Registers sizes = code.spread(operands[3], std::ssize(axes));
    const bool take_turns = operands.size() == 5;
    for (size_t i = 0; i < indexed->size(); ++i) {
      const auto starts =
          constants_in(code, operands[take_turns ? 4 : 4 + i], take_turns ? indexed->size() : 1);
      if (!starts) return false;
      const int64_t start = (*starts)[take_turns ? i : 0];
      const int64_t number = code.value_of((*indexed)[i]).value();
      // Otherwise the index would be clamped.
      conditions.push_back(
          code(IntegerOp::LessEqual,
               {code(IntegerOp::Add, {code.scalar(start), sizes[number]}), axes[number].extent}));
      shifts[axes[number].along] += axes[number].step * start;
    }
    for (size_t i = 0; i < axes.size(); ++i) axes[i].extent = sizes[i];
    axes.insert(axes.begin(), batch->size(), {code.scalar(1), 0, 0});
    return true;
  }

  /// Only axes of extent 1 may come or go.
  bool reshape(Assembler& code, const Registers& extents) {
    const auto is_one = [&](Register extent) { return code.value_of(extent) == 1; };
    std::erase_if(axes, [&](const Axis& axis) { return is_one(axis.extent); });
    size_t next = 0;
    for (const Register extent : extents) {
      if (is_one(extent)) axes.insert(axes.begin() + static_cast<int>(next), {extent, 0, 0});
      if (next == axes.size() || code.difference(axes[next].extent, extent) != 0) return false;
      ++next;
    }
    return next == axes.size();
  }
};

std::optional<Trace> trace_of(Assembler& code, Register view) {
  const Opcode opcode = code.opcode_of(view);
  const Registers operands = code.operands_of(view);
  if (opcode == Opcode::Gather) {
    std::optional<Trace> trace = trace_of(code, operands[0]);
    return trace && trace->gather(code, operands) ? trace : std::nullopt;
  }
  const std::optional<Register> shape =
      opcode == Opcode::Windows ? operands[1] : code.shape_of_view(view);
  const std::optional<Registers> extents = shape ? code.entries(*shape) : std::nullopt;
  if (!extents) return std::nullopt;
  const size_t rank = extents->size();
  if (opcode == Opcode::ScratchView) {
    Trace whole{.shifts = std::vector<int64_t>(rank)};
    for (const Register extent : *extents) whole.axes.push_back({extent, whole.axes.size(), 1});
    return whole;
  }
  std::optional<Trace> trace = code.view_behind(view) ? trace_of(code, operands[0]) : std::nullopt;
  if (!trace || opcode == Opcode::Stored) return trace;
  if (opcode == Opcode::Reshape) return trace->reshape(code, *extents) ? trace : std::nullopt;
  if (opcode == Opcode::Broadcast) {
    const auto order = operands.size() > 2 ? constants_in(code, operands[2], trace->axes.size())
                                           : std::vector<int64_t>();
    if (!order) return std::nullopt;
    const std::vector<Trace::Axis> before = trace->axes;
    for (size_t i = 0; i < order->size(); ++i)
      trace->axes[std::ranges::count_if(
          *order, [&](int64_t place) { return place < (*order)[i]; })] = before[i];
    return trace->reshape(code, *extents) ? trace : std::nullopt;
  }
  if (opcode != Opcode::Slice && opcode != Opcode::Windows) return std::nullopt;
  const size_t before = trace->axes.size();
  const auto steps = constants_in(code, operands[opcode == Opcode::Slice ? 3 : 2], before);
  const auto others = constants_in(code, operands[opcode == Opcode::Slice ? 1 : 3], before);
  if (!steps || !others) return std::nullopt;
  trace->axes.resize(rank);
  for (size_t i = rank; i-- > 0;) {
    Trace::Axis axis = trace->axes[i % before];
    if (opcode == Opcode::Slice && axis.step != 0)
      trace->shifts[axis.along] += axis.step * (*others)[i];
    trace->axes[i] = {(*extents)[i], axis.along,
                      axis.step * (i < before ? *steps : *others)[i % before]};
  }
  return trace;
}

}  // namespace

std::optional<RegionOp::Reach> reach_of(Assembler& code, Register view, Register& condition) {
  const std::optional<Trace> trace = trace_of(code, view);
  if (!trace || trace->axes.size() != trace->shifts.size()) return std::nullopt;
  for (const Register own : trace->conditions)
    condition = code.arithmetic({IntegerOp::And, 1}, {condition, own});
  RegionOp::Reach reach{.shifts = trace->shifts};
  for (const auto [extent, along, step] : trace->axes) {
    const bool is_idle = code.value_of(extent) == 1;
    if (!is_idle && (along != reach.steps.size() || step == 0)) return std::nullopt;
    reach.steps.push_back(is_idle ? 1 : step);
  }
  return reach;
}

Window window_of(Assembler& code, Register view, size_t rank) {
  const Registers operands = code.operands_of(view);
  const Opcode opcode = code.opcode_of(view);
  if (opcode == Opcode::Component) return window_of(code, operands[0], rank);
  if (opcode != Opcode::Slice ||
      constants_in(code, operands[3], rank) != std::vector<int64_t>(rank, 1))
    return {view, Registers(rank, code.scalar(0))};
  Window window = window_of(code, operands[0], rank);
  for (size_t axis = 0;
       const Register start : code.spread(operands[1], static_cast<int64_t>(rank))) {
    window.corner[axis] = code(IntegerOp::Add, {window.corner[axis], start});
    ++axis;
  }
  return window;
}

}  // namespace stride0
