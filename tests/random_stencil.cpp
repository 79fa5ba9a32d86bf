#include "tests/random_stencil.h"

#include "graph/builder/indexing.h"
#include "graph/builder/movement.h"
#include "graph/builder/reductions.h"
#include "graph/loops/loops.h"

namespace stride0 {

RandomStencil::RandomStencil(Random& random)
    : random_(random), b_(graph), rank_(static_cast<int>(1 + pick(3))) {
  b_.locate({});
  type_ = std::array{Element::I32, Element::F32, Element::F64, Element::U8}[pick(4)];
  const std::vector<Shape> shapes[] = {{{900}, {4000}},
                                       {{60, 40}, {150, 9}, {40, 75}, {3, 700}},
                                       {{24, 9, 12}, {3, 50, 20}, {40, 20, 3}, {2, 30, 70}}};
  Shape shape = shapes[rank_ - 1][pick(shapes[rank_ - 1].size())];
  // Often enough work for several threads.
  shape[shape[0] > 3 ? 0 : 1] *= 1 + pick(2) * pick(8);
  for (int64_t& extent : shape) extent += pick(extent / 4 + 1);
  for (int i = 0; i < 2; ++i) {
    graph.signature.arguments.push_back({type_, Shape(rank_, dynamic_extent)});
    arguments.push_back((is(type_, Floating) ? mild_tensor : random_tensor)(type_, shape, random));
    items_.push_back({b_.argument(i, graph.signature.arguments[i]), shape});
  }
  for (int64_t steps = 2 + pick(6); steps > 0; --steps) items_.push_back(next(recent()));

  add_result(items_.back().value);
  if (pick(3) == 0) add_result(recent().value);
  const Item x = recent();
  const Axes axes = pick(3) == 0 ? axis_range(rank_) : Axes{pick(rank_)};
  for (int64_t siblings = pick(2) * pick(4); siblings > 0; --siblings) {
    const Op op = pick(3) == 0 ? Op::Maximum : Op::Add;
    const Value elements = pick(2) == 0 ? x.value : mix(x.value, x.value);
    add_result(reduce(b_, op, elements, identity_of(b_, op, type_), axes));
  }
}

void RandomStencil::add_result(Value value) {
  graph.results.push_back(value);
  graph.signature.results.push_back({type_, Shape(b_.rank(value), dynamic_extent)});
}

Value RandomStencil::less(Value extent, int64_t amount) {
  return b_.map(Op::Subtract, {extent, b_.integer(amount)});
}

Value RandomStencil::mix(Value a, Value b) {
  return b_.map(Op::Subtract, {b_.map(Op::Multiply, {a, number()}), b});
}

RandomStencil::Item RandomStencil::recent() {
  return items_[items_.size() - 1 - pick(pick(3) == 0 ? items_.size() : 1)];
}

RandomStencil::Item RandomStencil::next(const Item& x) {
  switch (pick(14)) {
    case 0:
    case 1: return {mix(rolled(rolled(x)).value, mix(rolled(x).value, x.value)), x.shape};
    case 2: return rolled(x);
    case 3: return padded(x);
    case 4: return shifted_sum(padded(x));
    case 5: return halved(x);
    case 6: return with_edge(updated(x, x));
    case 7: return updated(x, recent());
    case 8: return normalised(x);
    case 9: return stepped(x);
    case 10: {
      const Item y = recent();
      Shape shape = x.shape;
      for (int axis = 0; axis < rank_; ++axis) shape[axis] = std::min(shape[axis], y.shape[axis]);
      return {mix(crop(x, shape).value, crop(y, shape).value), shape};
    }
    default: return shifted_sum(x);
  }
}

RandomStencil::Item RandomStencil::crop(const Item& x, const Shape& shape) {
  Value value = x.value;
  for (int axis = 0; axis < rank_; ++axis) {
    const int64_t spare = x.shape[axis] - shape[axis];
    const int64_t start = pick(spare + 1);
    if (spare > 0)
      value = slice_axis(b_, value, axis, b_.integer(start),
                         less(b_.extent(value, axis), spare - start));
  }
  return {value, shape};
}

RandomStencil::Item RandomStencil::shifted_sum(const Item& x) {
  Shape shape = x.shape;
  for (int axes = 0; axes < 2; ++axes) {
    int64_t& extent = shape[any_axis()];
    extent -= std::min(1 + pick(3), extent / 3);
  }
  Value sum = crop(x, shape).value;
  for (int64_t taps = 1 + pick(5); taps > 0; --taps) sum = mix(sum, crop(x, shape).value);
  return {sum, shape};
}

RandomStencil::Item RandomStencil::rolled(const Item& x) {
  const int axis = static_cast<int>(pick(rank_));
  const int64_t distance = std::min(1 + pick(3), x.shape[axis]);
  const Value extent = b_.extent(x.value, axis);
  const Value seam = pick(2) == 0 ? b_.integer(distance) : less(extent, distance);
  return {b_.concatenate({slice_axis(b_, x.value, axis, seam, extent),
                          slice_axis(b_, x.value, axis, b_.integer(0), seam)},
                         axis),
          x.shape};
}

RandomStencil::Item RandomStencil::padded(const Item& x) {
  Shape shape = x.shape;
  if (pick(2) == 0) {
    // A mirrored border.
    const int axis = any_axis();
    const int64_t width = std::min(1 + pick(2), shape[axis]);
    const Value extent = b_.extent(x.value, axis);
    const auto mirror = [&](Value start, Value limit) {
      return b_.reverse(slice_axis(b_, x.value, axis, start, limit), {axis});
    };
    shape[axis] += 2 * width;
    return {b_.concatenate({mirror(b_.integer(0), b_.integer(width)), x.value,
                            mirror(less(extent, width), extent)},
                           axis),
            shape};
  }
  std::vector<Padding> paddings;
  for (int64_t& extent : shape) {
    const int64_t low = pick(3);
    const int64_t high = pick(3);
    const int64_t interior = extent < 100 && pick(12) == 0 ? 1 : 0;
    paddings.push_back(constant_padding(b_, low, high, interior));
    extent += low + high + interior * (extent - 1);
  }
  return {pad(b_, x.value, number(), paddings), shape};
}

RandomStencil::Item RandomStencil::halved(const Item& x) {
  const int axis = any_axis();
  Values steps(rank_, b_.integer(1));
  steps[axis] = b_.integer(2);
  Shape shape = x.shape;
  shape[axis] = (shape[axis] + 1) / 2;
  return {slice_by(b_, x.value, Values(rank_, b_.integer(0)), b_.extents(x.value), steps), shape};
}

/// With a stencil of `source` in its interior.
RandomStencil::Item RandomStencil::updated(const Item& x, const Item& source) {
  Item window = shifted_sum(source);
  Shape shape = window.shape;
  Values starts;
  for (int axis = 0; axis < rank_; ++axis) {
    shape[axis] = std::min(shape[axis], x.shape[axis]);
    starts.push_back(b_.integer(pick(x.shape[axis] - shape[axis] + 1)));
  }
  window = crop(window, shape);
  if (pick(3) == 0) window.value = mix(window.value, crop(x, shape).value);
  return {dynamic_update_slice(b_, x.value, window.value, starts), x.shape};
}

/// One end takes the values of a row near either end.
RandomStencil::Item RandomStencil::with_edge(const Item& x) {
  const int axis = static_cast<int>(pick(rank_));
  if (x.shape[axis] < 2) return x;
  const Value extent = b_.extent(x.value, axis);
  const Value from = pick(2) == 0 ? b_.integer(1) : less(extent, 2);
  Values starts(rank_, b_.integer(0));
  if (pick(2) == 0) starts[axis] = less(extent, 1);
  const Value row = slice_axis(b_, x.value, axis, from, less(from, -1));
  return {dynamic_update_slice(b_, x.value, row, starts), x.shape};
}

RandomStencil::Item RandomStencil::normalised(const Item& x) {
  const int64_t axis = pick(2) == 0 ? rank_ - 1 : pick(rank_);
  Axes kept = axis_range(rank_);
  kept.erase(kept.begin() + axis);
  const auto spread = [&](Op op) {
    const Value result = reduce(b_, op, x.value, identity_of(b_, op, type_), {axis});
    return b_.broadcast(result, b_.shape_of(x.value), rank_, kept, {AxisRule::Checked});
  };
  const Value top = spread(Op::Maximum);
  return {mix(mix(x.value, top), spread(pick(2) == 0 ? Op::Add : Op::Minimum)), x.shape};
}

/// A loop whose count only the call knows, on two fields.
RandomStencil::Item RandomStencil::stepped(const Item& x) {
  const Value count = b_.map(Op::Minimum, {b_.extent(x.value, 0), b_.integer(2 + pick(2))});
  const Random start(random_());
  const auto body = [&](const Values& states) {
    random_ = start;  // it is built several times
    Item fields[] = {{states[1], x.shape}, {states[2], x.shape}};
    for (const int own : {0, 1}) {
      Item& field = fields[own];
      const Item& source = fields[pick(2)];
      if (pick(3) == 0) {
        field.value = mix(mix(rolled(source).value, rolled(source).value), field.value);
      } else {
        field = updated(field, source);
        if (pick(2) == 0) field = with_edge(field);
      }
    }
    if (pick(6) == 0) std::swap(fields[0], fields[1]);
    return Values{less(states[0], -1), fields[0].value, fields[1].value};
  };
  const auto goes_on = [&](const Values& states) { return b_.map(Op::Less, {states[0], count}); };
  const Values ends =
      build_loop(b_, {b_.integer(0), x.value, mix(x.value, x.value)}, {goes_on, body});
  return {pick(2) == 0 ? ends[2] : mix(ends[1], ends[2]), x.shape};
}

}  // namespace stride0
