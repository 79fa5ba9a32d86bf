#include "lowering/emit/reduction_code.h"

#include <bit>

#include "lowering/emit/funcs.h"
#include "support/text.h"

namespace stride0 {
namespace {

using namespace Halide;
using namespace Halide::Internal;
using runtime::KernelCall;

/// Wider vectors are stored with a stride by a loop.
constexpr int widest_scattered = 16;

}  // namespace

ReductionCode::ReductionCode(const Kernel& kernel, const Target& target)
    : CallCode(kernel, target, runtime::Outer + 1), operands_(kernel.operands()) {
  using enum runtime::ReductionAxis;
  call_ = {extent(Reduced),
           extent(Columns),
           extent(Outer),
           word(offsetof(KernelCall, run_shift)),
           word(offsetof(KernelCall, position)),
           word(offsetof(KernelCall, finishes))};
  for (size_t i = 0; i < operands_.size(); ++i)
    strides_.push_back({stride(i, Reduced), stride(i, Columns), stride(i, Outer)});
}

int ReductionCode::native_lanes() const {
  int bytes = 1;
  for (const Element result : kernel().results()) bytes = std::max(bytes, bytes_of(result));
  return target().natural_vector_size(Float(32)) * 4 / bytes;
}

Expr ReductionCode::read(size_t input, const Expr& index, int lanes, const Expr& stride) const {
  if (std::cmp_not_equal(input, reduction().counter))
    return load(storage_of(operands_[input]), buffer_of(input), index, lanes, stride);
  const Expr first = cast<uint32_t>(position_in_memory(input, index));
  return lanes == 1 ? first : Ramp::make(first, cast<uint32_t>(stride), lanes);
}

void ReductionCode::write(const Vectors& values, const Expr& step, const Expr& column,
                          const Expr& outer) {
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t operand = kernel().inputs.size() + i;
    const std::string buffer = buffer_of(operand);
    const Strides& own = strides_[operand];
    const Expr first = let(step * own.step + column * own.column + outer * own.outer);
    const Type type = values[i].type();
    const auto scatter = [&] {
      if (type.lanes() <= widest_scattered) return store(buffer, first, values[i], own.column);
      const std::string lanes = allocate(type.element_of(), type.lanes());
      store(lanes, index_of(0), values[i]);
      loop(index_of(type.lanes()), [&](const Expr& lane) {
        store(buffer, first + lane * own.column, load(type.element_of(), lanes, lane, 1));
      });
    };
    when(
        type.is_scalar() ? const_true() : own.column == 1, [&] { store(buffer, first, values[i]); },
        scatter);
  }
}

void ReductionCode::write_steps(const Vectors& values, const Expr& step, const Expr& column,
                                const Expr& outer) {
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t operand = kernel().inputs.size() + i;
    const Strides& own = strides_[operand];
    store(buffer_of(operand), step + column * own.column + outer * own.outer, values[i]);
  }
}

Vectors ReductionCode::inputs(const Reader& reader) {
  Vectors all;
  for (size_t i = 0; i < kernel().inputs.size(); ++i) all.push_back(let(reader(i)));
  return all;
}

Vectors ReductionCode::elements(int lanes, const Reader& reader) {
  const std::span<const int> all = kernel().map().outputs;
  return evaluate(kernel().map(), all.first(all.size() - reduction().body.outputs.size()),
                  inputs(reader), lanes);
}

Vectors ReductionCode::starts(int lanes, const Reader& reader) {
  const std::span<const int> all = kernel().map().outputs;
  return evaluate(kernel().map(), all.last(reduction().body.outputs.size()), inputs(reader), lanes);
}

Accumulators ReductionCode::accumulators(int size, int levels) {
  return {*this, kernel().results(), size, levels};
}

Accumulators ReductionCode::state() {
  const Expr address = word(offsetof(KernelCall, state));
  const Expr stride = word(offsetof(KernelCall, state_stride));
  const std::vector<Element> results = kernel().results();
  std::vector<Accumulators::Table> tables;
  for (const Element result : results) {
    const std::string buffer = str("state", tables.size());
    name_buffer(buffer, address + stride * static_cast<int>(tables.size()));
    tables.push_back({buffer, storage_of(result),
                      let(in_elements(stride * static_cast<int>(results.size()), result))});
  }
  return {*this, tables};
}

}  // namespace stride0
