#include "lowering/emit/map_code.h"

#include "lowering/emit/funcs.h"
#include "support/text.h"

namespace stride0 {

using namespace Halide;

MapCode::Place MapCode::moved(Place place, int axis, const Expr& distance) {
  for (size_t i = 0; i < place.size(); ++i) place[i] = let(place[i] + distance * stride(i, axis));
  return place;
}

void MapCode::for_axes_from(int first, const std::function<void(const Place&)>& body) {
  const std::function<void(int, const Place&)> nest = [&](int axis, const Place& place) {
    if (axis < first) return body(place);
    loop(extent(axis), [&](const Expr& at) { nest(axis - 1, moved(place, axis, at)); });
  };
  nest(rank() - 1, Place(kernel().operands().size(), index_of(0)));
}

void MapCode::cover(int axis, const Expr& begin, int length,
                    const std::function<void(const Expr&)>& body) {
  const std::optional<int64_t> end = Internal::as_const_int(extent(axis));
  if (const std::optional<int64_t> first = Internal::as_const_int(begin); first && end) {
    for (int64_t at = *first; at < *end; at += length) body(index_of(std::min(at, *end - length)));
    return;
  }
  loop((extent(axis) - begin + (length - 1)) / length, [&](const Expr& iteration) {
    body(let(min(begin + iteration * length, extent(axis) - length)));
  });
}

Expr MapCode::read(size_t input, const Expr& index, int lanes) const {
  return load(storage_of(kernel().inputs[input]), buffer_of(input), index, lanes);
}

void MapCode::write(size_t operand, const Expr& index, const Expr& value) {
  store(buffer_of(operand), index, value);
}

Vectors MapCode::results(const Vectors& inputs, int lanes) {
  Vectors named;
  for (const Expr& input : inputs) named.push_back(let(input));
  return evaluate(kernel().map(), kernel().map().outputs, named, lanes);
}

}  // namespace stride0
