#include "lowering/emit/fold_code.h"

#include <bit>

#include "lowering/emit/funcs.h"
#include "runtime/abi/fold_call.h"
#include "support/text.h"

namespace stride0 {
namespace {

using namespace Halide;
using namespace Halide::Internal;
using runtime::FoldCall;

/// Wider vectors are stored with a stride by a loop.
constexpr int widest_scattered = 16;

Expr in_elements(const Expr& bytes, Element type) {
  return bytes >> std::countr_zero<unsigned>(bytes_of(type));
}

}  // namespace

FoldCode::FoldCode(const Kernel& kernel, const Target& target)
    : KernelCode(target), kernel_(kernel), operands_(kernel.operands()) {
  call_ = {word(offsetof(FoldCall, length)),   word(offsetof(FoldCall, columns)),
           word(offsetof(FoldCall, count)),    word(offsetof(FoldCall, run_shift)),
           word(offsetof(FoldCall, position)), word(offsetof(FoldCall, finishes))};
  for (size_t i = 0; i < operands_.size(); ++i) {
    using Operand = FoldCall::Operand;
    const size_t own = offsetof(FoldCall, operands) + i * sizeof(Operand);
    const auto elements = [&](size_t member) {
      return let(in_elements(word(own + member), operands_[i]));
    };
    if (std::cmp_equal(i, fold().counter)) {
      counter_ = elements(offsetof(Operand, address));
    } else {
      name_buffer(buffer_of(i), word(own + offsetof(Operand, address)));
    }
    strides_.push_back({elements(offsetof(Operand, step)),
                        elements(offsetof(Operand, column_stride)),
                        elements(offsetof(Operand, outer_stride))});
  }
}

Expr FoldCode::word(size_t offset) {
  return let(load(Int(64), argument, index_of(static_cast<int64_t>(offset / 8)), 1));
}

int FoldCode::native_lanes() const {
  int bytes = 1;
  for (const Element result : kernel_.results()) bytes = std::max(bytes, bytes_of(result));
  return target().natural_vector_size(Float(32)) * 4 / bytes;
}

Expr FoldCode::read(size_t input, const Expr& index, int lanes, const Expr& stride) const {
  if (std::cmp_not_equal(input, fold().counter))
    return load(storage_of(operands_[input]), buffer_of(input), index, lanes, stride);
  const Expr first = cast<uint32_t>(counter_ + index);
  return lanes == 1 ? first : Ramp::make(first, cast<uint32_t>(stride), lanes);
}

void FoldCode::write(const Vectors& values, const Expr& step, const Expr& column,
                     const Expr& outer) {
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t operand = kernel_.inputs.size() + i;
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

void FoldCode::write_steps(const Vectors& values, const Expr& step, const Expr& column,
                           const Expr& outer) {
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t operand = kernel_.inputs.size() + i;
    const Strides& own = strides_[operand];
    store(buffer_of(operand), step + column * own.column + outer * own.outer, values[i]);
  }
}

Vectors FoldCode::inputs(const Reader& reader) {
  Vectors all;
  for (size_t i = 0; i < kernel_.inputs.size(); ++i) all.push_back(let(reader(i)));
  return all;
}

Vectors FoldCode::elements(int lanes, const Reader& reader) {
  const std::span<const int> all = kernel_.map().outputs;
  return evaluate(kernel_.map(), all.first(all.size() - fold().body.outputs.size()), inputs(reader),
                  lanes);
}

Vectors FoldCode::starts(int lanes, const Reader& reader) {
  const std::span<const int> all = kernel_.map().outputs;
  return evaluate(kernel_.map(), all.last(fold().body.outputs.size()), inputs(reader), lanes);
}

Vectors FoldCode::combine(const Vectors& earlier, const Vectors& later) {
  Vectors both;
  for (const Vectors* part : {&earlier, &later})
    for (const Expr& value : *part) both.push_back(let(value));
  return evaluate(fold().body, fold().body.outputs, both, both[0].type().lanes());
}

Vectors FoldCode::combine_lanes(const Vectors& a, const Vectors& b) {
  if (!fold().selects) return combine(a, b);
  const Expr in_order = let(a[1] < b[1]);
  return combine({select(in_order, a[0], b[0]), min(a[1], b[1])},
                 {select(in_order, b[0], a[0]), max(a[1], b[1])});
}

Accumulators FoldCode::accumulators(int size, int levels) {
  return {*this, kernel_.results(), size, levels};
}

Accumulators FoldCode::state() {
  const Expr address = word(offsetof(FoldCall, state));
  const Expr stride = word(offsetof(FoldCall, state_stride));
  const std::vector<Element> results = kernel_.results();
  std::vector<Accumulators::Table> tables;
  for (const Element result : results) {
    const std::string buffer = str("state", tables.size());
    name_buffer(buffer, address + stride * static_cast<int>(tables.size()));
    tables.push_back({buffer, storage_of(result),
                      let(in_elements(stride * static_cast<int>(results.size()), result))});
  }
  return {*this, tables};
}

void FoldCode::merge_runs(const Accumulators& sum, int lanes, const Expr& run, const Expr& is_last,
                          const Accumulators& waiting, const Expr& index, int first_level) {
  for_each_level(*this, let(select(is_last, run, levels_due(run))), [&](const Expr& level) {
    sum.store(combine(waiting.load(lanes, index, level + first_level), sum.load(lanes)));
  });
}

}  // namespace stride0
