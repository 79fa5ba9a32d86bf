// The part of KernelCode for look-ups, loops and scatters.
#include "lowering/emit/funcs.h"
#include "lowering/emit/kernel_code.h"
#include "lowering/emit/look_ups.h"

namespace stride0 {
namespace {

using namespace Halide;
using namespace Halide::Internal;

Expr at(Type type, const std::string& buffer, const Expr& index) {
  const int lanes = index.type().lanes();
  return Load::make(type.with_lanes(lanes), buffer, index, {}, {}, const_true(lanes), {});
}

/// A ramp stays one, so that its load is dense.
Expr moved(const Expr& index, const Expr& offset) {
  const Expr wide = cast(Int(64, offset.type().lanes()), offset);
  if (const auto* const ramp = index.as<Ramp>(); ramp != nullptr && offset.type().is_scalar())
    return Ramp::make(ramp->base + wide, ramp->stride, ramp->lanes);
  return index + wide;
}

/// The inputs that a scalar reads, apart from those for the offsets of its look-ups.
std::vector<const Scalar*> sources_of(const ScalarFunction& function, int scalar) {
  std::vector<bool> needed(scalar + 1);
  needed[scalar] = true;
  std::vector<const Scalar*> sources;
  for (int i = scalar; i >= 0; --i) {
    if (!needed[i]) continue;
    const Scalar& own = function.scalars[i];
    if (own.kind == Scalar::Load || own.kind == Scalar::Lookup) sources.push_back(&own);
    for (const int operand : own.operands)
      if (own.kind == Scalar::Apply && operand >= 0) needed[operand] = true;
  }
  return sources;
}

}  // namespace

Expr KernelCode::look_up(Type type, size_t operand, const Expr& index, const Expr& offset,
                         int64_t entries) {
  const std::string buffer = buffer_of(operand);
  if (offset.type().is_scalar()) return at(type, buffer, moved(index, offset));
  if (index.type().is_scalar() && fits_registers(type, entries, target()))
    return permuted(type, buffer, index, static_cast<int>(entries), offset, target());
  return gathered(type, buffer, moved(index, offset));
}

Vectors KernelCode::step_through(const ScalarFunction& function, std::span<const int> wanted,
                                 const Vectors& inputs) {
  Vectors known(inputs.size());
  const auto compute = [&](const auto& self, const int& scalar) -> Expr {
    const std::vector<const Scalar*> sources = sources_of(function, scalar);
    int lanes = 1;
    for (const Scalar* const source : sources) {
      const size_t input = source->payload;
      if (!known[input].defined() && source->kind == Scalar::Load)
        known[input] = let(inputs[input]);
      if (!known[input].defined()) {
        const Expr offset = self(self, source->operands[0]);
        known[input] = let(look_up(storage_of(source->element), input, inputs[input],
                                   reinterpret(offset.type().with_code(Type::Int), offset),
                                   entries_of(function, *source)));
      }
      lanes = std::max(lanes, known[input].type().lanes());
    }
    Vectors given(inputs.size());
    for (const Scalar* const source : sources)
      given[source->payload] = let(widened(known[source->payload], lanes));
    return evaluate(function, {&scalar, 1}, given, lanes)[0];
  };
  Vectors values;
  for (const int& scalar : wanted) values.push_back(compute(compute, scalar));
  return values;
}

/// A lane whose condition has failed keeps its states, and so its condition.
Vectors KernelCode::iterate(const ScalarFunction& body, Vectors values, int lanes) {
  const std::span<const int> next = std::span(body.outputs).first(body.outputs.size() - 1);
  std::vector<std::string> buffers;
  buffers.reserve(next.size());
  for (size_t i = 0; i < next.size(); ++i)
    buffers.push_back(allocate(values[i].type().element_of(), lanes));
  const auto keep = [&](const Vectors& states) {
    for (size_t i = 0; i < next.size(); ++i)
      store(buffers[i], index_of(0), widened(states[i], lanes));
  };
  const auto recall = [&] {
    for (size_t i = 0; i < next.size(); ++i)
      values[i] = let(load(values[i].type().element_of(), buffers[i], index_of(0), lanes));
  };
  const auto goes_on = [&] {
    const Expr flags = step_through(body, std::span(body.outputs).last(1), values)[0];
    return let(widened(flags, lanes) != make_zero(UInt(8, lanes)));
  };
  const auto any = [&](const Expr& flags) {
    return lanes == 1 ? flags : VectorReduce::make(VectorReduce::Or, flags, 1);
  };
  if (!target().has_gpu_feature())
    for (const std::string& buffer : buffers)
      perform(Call::make(Int(32), hide_function, {Variable::make(Handle(), buffer)}, Call::Extern));
  keep(values);
  when(any(goes_on()), [&] {
    repeat([&]() -> Expr {
      recall();
      const Expr active = goes_on();
      Vectors states = step_through(body, next, values);
      for (size_t i = 0; i < next.size() && lanes > 1; ++i)
        states[i] = select(active, widened(states[i], lanes), values[i]);
      keep(states);
      recall();
      Expr again = any(goes_on());
      if (!cancel_flag_.defined()) return again;
      return again && let(Call::make(Int(32), poll_function, {cancel_flag_}, Call::Extern)) == 0;
    });
  });
  recall();
  values.resize(next.size());
  return values;
}

Vectors KernelCode::results_by_statements(const Kernel& kernel, const Vectors& inputs, int lanes) {
  Vectors values = step_through(kernel.map(), kernel.map().outputs, inputs);
  if (kernel.loops()) return iterate(kernel.lead().body, values, lanes);
  for (Expr& value : values) value = widened(value, lanes);
  return values;
}

void KernelCode::scatter(const Kernel& kernel, const Vectors& inputs, const Vectors& indices) {
  const ScalarFunction& body = kernel.lead().body;
  const size_t first = kernel.inputs.size();
  Vectors values;
  for (const Expr& index : indices)
    values.push_back(
        at(storage_of(body.inputs[values.size()]), buffer_of(first + values.size()), index));
  const std::span<const int> outputs = kernel.map().outputs;
  for (const Expr& element : step_through(kernel.map(), outputs.first(outputs.size() - 2), inputs))
    values.push_back(element);
  const Vectors results = step_through(body, body.outputs, values);
  const int lanes = indices[0].type().lanes();
  for (size_t i = 0; i < results.size(); ++i) {
    const auto* const ramp = indices[i].as<Ramp>();
    store(buffer_of(first + i), ramp != nullptr ? ramp->base : indices[i],
          widened(results[i], lanes));
  }
}

}  // namespace stride0
