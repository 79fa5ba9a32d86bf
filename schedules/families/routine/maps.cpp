// The nests of a routine that map, loop or scatter.
#include "schedules/families/routine/nest_code.h"

namespace stride0 {
namespace {

/// A look-up in a row up to this long may have indices that LLVM knows, one by one.
constexpr int64_t longest_picked_row = 8;

int width_for(const NestCode& code, size_t axis) {
  const Kernel& kernel = code.kernel();
  const int64_t extent = code.nest().extents[axis].constant().value_or(INT64_MAX);
  if (kernel.scatters()) {
    const Routine::Term stride = code.nest().operands.back().strides[axis];
    // Positions that may have one place keep their order.
    if (code.varies(kernel.offset_and_validity(), axis) || stride == Routine::Term{}) return 1;
  }
  const bool gathers = std::ranges::any_of(kernel.map().scalars, [&](const Scalar& scalar) {
    return scalar.kind == Scalar::Lookup && code.varies({scalar.operands.data(), 1}, axis);
  });
  return code.nest().is_scalar() || (gathers && extent <= longest_picked_row) ? 1
                                                                              : code.native_lanes();
}

void scatter(NestCode& code, const NestCode::Place& place, const NestCode::Lanes& lanes) {
  const Kernel& kernel = code.kernel();
  const Vectors aim =
      code.step_through(kernel.map(), kernel.offset_and_validity(), code.inputs(place, lanes));
  code.when(aim[1] != 0, [&] {
    const Expr offset = code.let(Halide::reinterpret<int64_t>(aim[0]));
    Vectors values;
    for (size_t i = kernel.inputs.size(); i < place.size(); ++i)
      values.push_back(code.read(i, place[i] + offset, lanes));
    const std::span<const int> outputs = kernel.map().outputs;
    std::ranges::copy(code.computed(outputs.first(outputs.size() - 2), place, lanes),
                      std::back_inserter(values));
    const ScalarFunction& body = kernel.lead().body;
    code.write(code.step_through(body, body.outputs, values), place, lanes, offset);
  });
}

}  // namespace

void write_map(NestCode& code) {
  const size_t last = code.nest().extents.size() - 1;
  const auto write_vector = [&](const NestCode::Place& place, const NestCode::Lanes& lanes) {
    if (code.kernel().scatters()) return scatter(code, place, lanes);
    code.write(code.results_by_statements(code.kernel(), code.inputs(place, lanes), lanes.count),
               place, lanes);
  };
  code.with_masks_if_long(last, [&] {
    code.for_axes(0, last, code.start(), [&](const NestCode::Place& row) {
      code.for_vectors(last, width_for(code, last), row, write_vector);
    });
  });
}

}  // namespace stride0
