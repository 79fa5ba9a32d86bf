// The reductions, scans and windows of a RandomModule.
#include <numeric>

#include "tests/random_module.h"

namespace stride0 {

RandomModule::Item RandomModule::reduction(const Item& x) {
  if (pick(6) == 0) return window(x);
  Shape axes(x.shape.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  if (pick(2) == 0) std::ranges::shuffle(axes, random_);
  axes.resize(pick(2) == 0 ? 1 : 1 + pick(axes.size()));
  std::ranges::sort(axes);

  // A static length may unroll.
  const Item operand = pick(4) == 0 ? cast(x, true) : x;
  const bool selects = axes.size() == 1 && !is(x.element, ComplexKind) && pick(5) == 0;
  Item reduced = selects ? argmax(operand, axes[0]) : reduce(operand, axes);
  if (pick(4) == 0) return reduced;
  if (pick(4) != 0) return spread_over(convert(reduced, x.element), x, axes);
  results_.push_back(reduced);
  return x;
}

RandomModule::Item RandomModule::cast(const Item& x, bool to_static) {
  const Item item{str("%", next_++), x.element, x.shape, to_static};
  body_ += str("  ", item.name, " = tensor.cast ", x.name, " : ", type_of(x), " to ", type_of(item),
               "\n");
  return item;
}

/// Subtraction has to run in sequence.
std::string RandomModule::any_body(Element type) {
  const OpInfo* row = nullptr;
  while (row == nullptr || !is(type, row->kinds))
    row = &info(among({Op::Add, Op::Add, Op::Add, Op::Add, Op::Maximum, Op::Minimum, Op::Multiply,
                       Op::Subtract, Op::And, Op::Or, Op::Xor}));
  const std::string scalar = str("tensor<", name_of(type), ">");
  return str("({ ^bb0(%p: ", scalar, ", %q: ", scalar, "):\n    %n = stablehlo.", row->name,
             " %p, %q : ", scalar, "\n    stablehlo.return %n : ", scalar, " })");
}

namespace {

Shape without(Shape shape, const Shape& axes) {
  for (size_t i = axes.size(); i-- > 0;) shape.erase(shape.begin() + axes[i]);
  return shape;
}

}  // namespace

RandomModule::Item RandomModule::reduce(const Item& x, const Shape& axes) {
  const Item start = argument(x.element, {});
  return emit("\"stablehlo.reduce\"(", {x, start},
              str(") ", any_body(x.element), " {dimensions = array<i64: ", join(axes), ">}"),
              x.element, without(x.shape, axes));
}

/// The first of the largest, or the first NaN.
RandomModule::Item RandomModule::argmax(const Item& x, int64_t axis) {
  const Item positions = emit("stablehlo.dynamic_iota", {constant(x.shape)}, str(", dim = ", axis),
                              among({Element::I32, Element::I64}), x.shape);
  const Item starts[] = {argument(x.element, {}), argument(positions.element, {})};
  const std::string name = str("%", next_++);
  const Item value{name + "#0", x.element, without(x.shape, {axis})};
  const Item index{name + "#1", positions.element, value.shape};
  const std::string v = type_of(starts[0]);
  const std::string i = type_of(starts[1]);
  const std::string compares = str(" : (", v, ", ", v, ") -> tensor<i1>\n");
  body_ +=
      str("  ", name, ":2 = \"stablehlo.reduce\"(", x.name, ", ", positions.name, ", ",
          starts[0].name, ", ", starts[1].name, ") ({ ^bb0(%a: ", v, ", %i: ", i, ", %b: ", v,
          ", %j: ", i, "):\n    %larger = stablehlo.compare GE, %a, %b", compares,
          "    %nan = stablehlo.compare NE, %a, %a", compares,
          "    %stays = stablehlo.or %larger, %nan : tensor<i1>\n",
          "    %v = stablehlo.select %stays, %a, %b : tensor<i1>, ", v,
          "\n    %k = stablehlo.select %stays, %i, %j : tensor<i1>, ", i,
          "\n    stablehlo.return %v, %k : ", v, ", ", i, " }) {dimensions = array<i64: ", axis,
          ">} : (", type_of(x), ", ", type_of(positions), ", ", v, ", ", i, ") -> (",
          type_of(value), ", ", type_of(index), ")\n");
  return pick(3) == 0 ? value : index;
}

/// A running result along one axis, or a pool.
RandomModule::Item RandomModule::window(const Item& x) {
  const size_t rank = x.shape.size();
  Shape sizes(rank, 1);
  Shape steps(rank, 1);
  Shape low(rank, 0);
  Shape high(rank, 0);
  Shape shape = x.shape;
  const size_t axis = pick(rank);
  if (pick(2) == 0 && shape[axis] > 0 && shape[axis] < 300) {
    sizes[axis] = shape[axis];
    (pick(3) == 0 ? high : low)[axis] = shape[axis] - 1;
  } else {
    for (const size_t pooled : {axis, pick(rank)}) {
      sizes[pooled] = among<int64_t>({2, 3, 3, 7});
      steps[pooled] = among<int64_t>({1, 2, 3});
      low[pooled] = high[pooled] = static_cast<int64_t>(pick(2));
      const int64_t room = x.shape[pooled] + 2 * low[pooled] - sizes[pooled];
      shape[pooled] = room < 0 ? 0 : room / steps[pooled] + 1;
    }
  }
  std::vector<std::string> padding(rank);
  for (size_t i = 0; i < rank; ++i) padding[i] = str("[", low[i], ", ", high[i], "]");
  const Item operand = cast(x, true);
  const Item start = argument(x.element, {});
  return emit("\"stablehlo.reduce_window\"(", {operand, start},
              str(") ", any_body(x.element), " {window_dimensions = array<i64: ", join(sizes),
                  ">, window_strides = array<i64: ", join(steps), ">, padding = dense<[",
                  join(padding), "]> : tensor<", rank, "x2xi64>}"),
              x.element, shape);
}

/// As a norm uses its statistics.
RandomModule::Item RandomModule::spread_over(const Item& reduced, const Item& x,
                                             const Shape& axes) {
  Shape kept(x.shape.size());
  std::iota(kept.begin(), kept.end(), 0);
  const Item spread = emit("stablehlo.dynamic_broadcast_in_dim", {reduced, constant(x.shape)},
                           str(", dims = [", join(without(kept, axes)), "]"), x.element, x.shape);
  return emit(is(x.element, Numeric) ? "stablehlo.subtract" : "stablehlo.xor", {x, spread}, "",
              x.element, x.shape);
}

}  // namespace stride0
