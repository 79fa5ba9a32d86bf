#include "schedules/families/routine/nest_code.h"

#include <utility>

#include "lowering/emit/funcs.h"
#include "lowering/emit/look_ups.h"
#include "support/text.h"

namespace stride0 {
namespace {

using Halide::Internal::Call;
using Halide::Internal::Ramp;
using Halide::Internal::Variable;
using Halide::Internal::VectorReduce;

/// The loops of a nest are written out up to so many copies, and so much cost for them all.
constexpr int64_t most_copies = 16;
constexpr int64_t most_copied_cost = 400;
/// A look-up of fewer elements does not repay the branches that skip a part of it.
constexpr int64_t shortest_masked_row = 256;
constexpr int64_t shortest_masked_column = 96;

constexpr const char* cancel_argument = "cancel";
std::string memory_name(int memory) { return str("memory", memory); }
std::string latest_name(int memory) { return str("latest", memory); }
Expr second_word(Halide::Type type) { return index_of(64 / type.bits()); }
std::string parameter_name(int64_t parameter) { return str("parameter", parameter); }

}  // namespace

NestCode::NestCode(const Routine& routine, const Routine::Nest& nest, const Halide::Target& target)
    : KernelCode(target),
      routine_(routine),
      nest_(nest),
      types_(nest.kernel.operands()),
      masks_(masks_of(routine, nest)) {
  set_cancel_flag(Variable::make(Halide::Handle(), cancel_argument));
  for (size_t operand = kernel().inputs.size(); operand < types_.size(); ++operand)
    if (!latest_store(operand).empty() && !nest.is_single())
      store(latest_store(operand), index_of(0), index_of(-1));
}

std::string NestCode::latest_store(size_t operand) const {
  const int memory = nest_.operands[operand].memory;
  return memory >= 0 && routine_.memories[memory].keeps_latest ? latest_name(memory) : "";
}

std::vector<Halide::Argument> NestCode::arguments() const {
  std::vector<Halide::Argument> all;
  const auto add = [&](const std::string& name, Halide::Type type) {
    all.emplace_back(name, Halide::Argument::InputScalar, type, 0, Halide::ArgumentEstimates());
  };
  for (const int memory : nest_.memories()) add(memory_name(memory), Halide::Handle());
  for (const int memory : nest_.memories())
    if (routine_.memories[memory].keeps_latest) add(latest_name(memory), Halide::Handle());
  for (const int64_t parameter : nest_.parameters())
    add(parameter_name(parameter), Halide::Int(64));
  add(cancel_argument, Halide::Handle());
  return all;
}

std::string NestCode::buffer(size_t operand) const {
  return memory_name(nest_.operands[operand].memory);
}

Expr NestCode::value_of(Routine::Term term) {
  return term.is_parameter ? Variable::make(Halide::Int(64), parameter_name(term.value))
                           : index_of(term.value);
}

int NestCode::native_lanes() const {
  int widest = 1;
  for (size_t i = 0; i < types_.size(); ++i)
    if (std::ranges::count(nest_.operands[i].strides, Routine::Term{}) < std::ssize(nest_.extents))
      widest = std::max(widest, bytes_of(types_[i]));
  for (const ScalarFunction* const function : {&kernel().map(), &kernel().lead().body})
    for (const Scalar& scalar : function->scalars)
      if (const Element type = part_of(scalar.element); is(type, Floating))
        widest = std::max({widest, bytes_of(type), 4});
  return target().natural_vector_size(Halide::Float(32)) * 4 / widest;
}

bool NestCode::varies(std::span<const int> scalars, size_t axis) const {
  std::vector<bool> all;
  for (const Scalar& scalar : kernel().map().scalars) {
    const bool reads = scalar.kind == Scalar::Load || scalar.kind == Scalar::Lookup;
    all.push_back((reads && stride(scalar.payload, axis) != Routine::Term{}) ||
                  std::ranges::any_of(scalar.operands, [&](int i) { return i >= 0 && all[i]; }));
  }
  return std::ranges::any_of(scalars, [&](int scalar) { return all[scalar]; });
}

NestCode::Place NestCode::start() const {
  Place place;
  for (const Routine::Access& operand : nest_.operands) place.push_back(value_of(operand.offset));
  return place;
}

NestCode::Place NestCode::moved(Place place, size_t axis, const Expr& by) {
  for (size_t i = 0; i < place.size() && !is_const_zero(by); ++i)
    if (stride(i, axis) != Routine::Term{})
      place[i] = let(place[i] + by * value_of(stride(i, axis)));
  return place;
}

Expr NestCode::mask_of(const Lanes& lanes) {
  if (!lanes.active.defined()) return {};
  return let(Ramp::make(0, 1, lanes.count) <
             widened(Halide::cast<int32_t>(lanes.active), lanes.count));
}

void NestCode::for_each(const Expr& count, const std::function<void(const Expr&)>& body) {
  const int64_t known = Halide::Internal::as_const_int(count).value_or(most_copies + 1);
  if (known > 1 &&
      (copies_ * known > most_copies || copies_ * known * kernel().cost() > most_copied_cost))
    return loop(count, body);
  const int64_t outer = std::exchange(copies_, copies_ * known);
  for (int64_t i = 0; i < known; ++i) body(index_of(i));
  copies_ = outer;
}

void NestCode::for_axes(size_t first, size_t end, const Place& place,
                        const std::function<void(const Place&)>& body) {
  if (first == end) return body(place);
  for_each(value_of(nest_.extents[first]),
           [&](const Expr& i) { for_axes(first + 1, end, moved(place, first, i), body); });
}

void NestCode::for_vectors(size_t axis, int width, const Place& place,
                           const std::function<void(const Place&, const Lanes&)>& body) {
  const std::optional<int64_t> known = nest_.extents[axis].constant();
  const Expr extent = value_of(nest_.extents[axis]);
  const Expr vectors = known ? index_of(*known / width) : let(extent / width);
  for_each(vectors, [&](const Expr& i) { body(moved(place, axis, i * width), {axis, width}); });
  if (width == 1 || (known && *known % width == 0)) return;
  const Place last = moved(place, axis, vectors * width);
  if (known) return body(last, {axis, static_cast<int>(*known % width)});
  const Expr rest = let(extent - vectors * width);
  when(rest > 0, [&] { body(last, {axis, width, rest}); });
}

Expr NestCode::read(size_t operand, const Expr& index, const Lanes& lanes) {
  const Halide::Type type = storage_of(types_[operand]);
  const Routine::Term step = stride(operand, lanes.axis);
  const int count = step == Routine::Term{} ? 1 : lanes.count;
  if (nest_.operands[operand].memory < 0)
    return count == 1 ? cast(type, index)
                      : Ramp::make(cast(type, index), cast(type, value_of(step)), count);
  if (const std::string latest = latest_store(operand); !latest.empty() && nest_.is_single()) {
    return Call::make(
        type, Call::if_then_else,
        {load(Halide::Int(64), latest, index_of(0), 1) == index,
         load(type, latest, second_word(type), 1), load(type, buffer(operand), index, 1)},
        Call::PureIntrinsic);
  }
  if (count == 1 || !lanes.active.defined())
    return load(type, buffer(operand), index, count, value_of(step));
  // A loop might never end on the zeros of a masked load.
  if (step == Routine::Term{1} && !kernel().loops())
    return load(type, buffer(operand), index, count, index_of(1), mask_of(lanes));
  Vectors each;
  for (int lane = 0; lane < count; ++lane)
    each.push_back(load(type, buffer(operand),
                        index + min(index_of(lane), lanes.active - 1) * value_of(step), 1));
  return Halide::Internal::Shuffle::make_concat(each);
}

Expr NestCode::look_up(Halide::Type type, size_t operand, const Expr& index, const Expr& offset,
                       int64_t entries) {
  const int count = offset.type().lanes();
  const Expr wide = cast(Halide::Int(64, count), offset);
  if (count == 1) return if_needed(operand, read(operand, let(index + wide), lanes_));
  const Routine::Term step = stride(operand, lanes_.axis);
  if (step == Routine::Term{} && fits_registers(type, entries, target()))
    return permuted(type, buffer(operand), index, static_cast<int>(entries), offset, target());
  Expr lane = Ramp::make(index_of(0), index_of(1), count);
  if (lanes_.active.defined()) lane = min(lane, widened(lanes_.active - 1, count));
  return gathered(type, buffer(operand),
                  widened(index, count) + lane * widened(value_of(step), count) + wide);
}

void NestCode::with_masks_if_long(size_t axis, const Body& body) {
  int64_t shortest = INT64_MAX;
  for (size_t i = 0; i < masks_.size(); ++i)
    if (masks_[i] && kernel().is_table(i) && stride(i, axis) != Routine::Term{})
      shortest = std::min(shortest, stride(i, axis) == Routine::Term{1} ? shortest_masked_row
                                                                        : shortest_masked_column);
  if (shortest == INT64_MAX) return body();
  const auto with_masks = [&] {
    uses_masks_ = true;
    body();
    uses_masks_ = false;
  };
  when(value_of(nest_.extents[axis]) >= index_of(shortest), with_masks, body);
}

Vectors NestCode::inputs(const Place& place, const Lanes& lanes) {
  lanes_ = lanes;
  Vectors all;
  for (size_t i = 0; i < kernel().inputs.size(); ++i)
    all.push_back(kernel().is_table(i) ? place[i] : read(i, place[i], lanes));
  is_needed_.assign(all.size(), {});
  for (size_t i = 0; i < all.size() && uses_masks_ && lanes.count > 1; ++i) {
    const std::optional<Mask>& mask = masks_[i];
    if (!mask || stride(i, lanes.axis) == Routine::Term{}) continue;
    const Expr flags = step_through(kernel().map(), {&mask->scalar, 1}, all)[0];
    const Expr needs = mask->value ? flags != 0 : flags == 0;
    is_needed_[i] =
        let(needs.type().is_scalar() ? needs : VectorReduce::make(VectorReduce::Or, needs, 1));
    if (!kernel().is_table(i)) all[i] = if_needed(i, all[i]);
  }
  return all;
}

Expr NestCode::if_needed(size_t input, const Expr& loaded) const {
  if (!is_needed_[input].defined()) return loaded;
  return Call::make(loaded.type(), Call::if_then_else,
                    {is_needed_[input], loaded, Halide::Internal::make_zero(loaded.type())},
                    Call::PureIntrinsic);
}

Vectors NestCode::computed(std::span<const int> outputs, const Place& place, const Lanes& lanes) {
  Vectors values = step_through(kernel().map(), outputs, inputs(place, lanes));
  for (Expr& value : values) value = let(widened(value, lanes.count));
  return values;
}

void NestCode::write(const Vectors& values, const Place& place, const Lanes& lanes,
                     const Expr& offset) {
  for (size_t operand = kernel().inputs.size(); const Expr& value : values) {
    store(buffer(operand), place[operand] + offset, widened(value, lanes.count),
          value_of(stride(operand, lanes.axis)), mask_of(lanes));
    if (const std::string latest = latest_store(operand); !latest.empty() && nest_.is_single()) {
      store(latest, index_of(0), place[operand] + offset);
      store(latest, second_word(value.type()), value);
    }
    ++operand;
  }
}

}  // namespace stride0
