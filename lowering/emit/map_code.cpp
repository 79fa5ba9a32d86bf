#include "lowering/emit/map_code.h"

#include "lowering/emit/funcs.h"
#include "support/text.h"

namespace stride0 {

using namespace Halide;

MapCode::MapCode(const Kernel& kernel, const Target& target, int rank)
    : KernelCode(target), kernel_(kernel) {
  const auto member = [&](Type type, const std::string& structure, size_t offset) {
    return let(cast<int64_t>(
        load(type, structure, index_of(static_cast<int64_t>(offset) / type.bytes()), 1)));
  };
  for (const Element type : kernel.operands()) {
    const size_t operand = arguments_.size();
    const std::string header = str("header", operand);
    const std::string axes = str("axes", operand);
    // Halide passes the address of a buffer on as it is.
    arguments_.emplace_back(header, Argument::InputBuffer, storage_of(type), rank,
                            ArgumentEstimates());
    name_buffer(header, reinterpret<uint64_t>(Internal::Variable::make(type_of<halide_buffer_t*>(),
                                                                       header + ".buffer")));
    addresses_.push_back(member(Int(64), header, offsetof(halide_buffer_t, host)));
    name_buffer(buffer_of(operand), addresses_.back());
    name_buffer(axes, member(Int(64), header, offsetof(halide_buffer_t, dim)));
    strides_.emplace_back();
    for (int axis = 0; axis < rank; ++axis) {
      const size_t own = axis * sizeof(halide_dimension_t);
      strides_.back().push_back(member(Int(32), axes, own + offsetof(halide_dimension_t, stride)));
      if (operand == kernel.inputs.size())
        extents_.push_back(member(Int(32), axes, own + offsetof(halide_dimension_t, extent)));
    }
  }
}

MapCode::Place MapCode::moved(Place place, int axis, const Expr& distance) {
  for (size_t i = 0; i < place.size(); ++i) place[i] = let(place[i] + distance * stride(i, axis));
  return place;
}

void MapCode::for_axes_from(int first, const std::function<void(const Place&)>& body) {
  const std::function<void(int, const Place&)> nest = [&](int axis, const Place& place) {
    if (axis < first) return body(place);
    loop(extent(axis), [&](const Expr& at) { nest(axis - 1, moved(place, axis, at)); });
  };
  nest(static_cast<int>(extents_.size()) - 1, Place(strides_.size(), index_of(0)));
}

void MapCode::cover(int axis, const Expr& begin, int length,
                    const std::function<void(const Expr&)>& body) {
  const std::optional<int64_t> end = Internal::as_const_int(extent(axis));
  if (const std::optional<int64_t> first = Internal::as_const_int(begin); first && end) {
    for (int64_t at = *first; at < *end; at += length) body(index_of(std::min(at, *end - length)));
    return;
  }
  loop((extent(axis) - begin + (length - 1)) / length,
       [&](const Expr& turn) { body(let(min(begin + turn * length, extent(axis) - length))); });
}

Expr MapCode::position_in_memory(size_t operand, const Expr& index) const {
  return addresses_[operand] / bytes_of(kernel_.operands()[operand]) + index;
}

Expr MapCode::read(size_t input, const Expr& index, int lanes) const {
  return load(storage_of(kernel_.inputs[input]), buffer_of(input), index, lanes);
}

void MapCode::write(size_t operand, const Expr& index, const Expr& value) {
  store(buffer_of(operand), index, value);
}

Vectors MapCode::results(const Vectors& inputs, int lanes) {
  Vectors named;
  for (const Expr& input : inputs) named.push_back(let(input));
  return evaluate(kernel_.map(), kernel_.map().outputs, named, lanes);
}

}  // namespace stride0
