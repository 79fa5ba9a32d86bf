// The gathers, scatters, branches and loops of a RandomModule.
#include <numeric>

#include "tests/random_module.h"

namespace stride0 {

struct RandomModule::Indexing {
  Item indices;
  Shape sizes;   // of a slice
  Shape slices;  // the shape of all of them
  Shape window_dims;
  Shape dropped;
  Shape map;
  Shape batched;
  Shape batches;
  size_t vector_axis = 0;
};

RandomModule::Item RandomModule::on_data(const Item& x) {
  const bool can_index =
      !x.shape.empty() && x.shape.size() < 5 && std::ranges::count(x.shape, 0) == 0;
  switch (can_index ? pick(8) : 6 + pick(2)) {
    case 0:
    case 1: return gather(x);
    case 2:
    case 3: return scatter(x);
    case 4:
      return slice_and_update(
          x, emit("stablehlo.reshape", {indices({1}, 9)}, "", arguments.back().element(), {}));
    case 6: return branch(x);
    default: return loop(x);
  }
}

/// Most lie near the range, and some anywhere in their type.
RandomModule::Item RandomModule::indices(const Shape& shape, int64_t extent) {
  using enum Element;
  const Item item = argument(among({I32, I32, I64, U8, I8, I16, U32, U64}), shape);
  const Tensor wild = random_tensor(item.element, shape, random_);
  for (int64_t i = 0; i < wild.count(); ++i)
    arguments.back().set(
        i, pick(8) == 0 ? wild.at(i) : Bits{encode_integer(item.element, pick(extent + 2) - 1)});
  return item;
}

RandomModule::Indexing RandomModule::any_indexing(const Item& x) {
  Indexing own;
  Shape batch(pick(3));
  for (int64_t& extent : batch) extent = among<int64_t>({1, 2, 3, 5, 19});
  Shape window;
  for (int64_t axis = 0; axis < std::ssize(x.shape); ++axis) {
    const size_t role = pick(6);
    const int64_t extent = x.shape[axis];
    own.sizes.push_back(role < 3 ? 1 : (role == 5 || pick(2) == 0 ? extent : (extent + 1) / 2));
    if (role == 3) own.sizes.back() = std::min<int64_t>(extent, 2);
    if (role == 0) {
      own.batched.push_back(axis);
      own.batches.push_back(std::ssize(batch));
      batch.push_back(extent);
      continue;
    }
    if (role < 4) own.map.push_back(axis);
    (role < 3 ? own.dropped : window).push_back(role < 3 ? axis : own.sizes.back());
  }
  std::ranges::shuffle(own.map, random_);
  own.slices = batch;
  int64_t place = pick(2) == 0 ? std::ssize(batch) : 0;
  for (const int64_t size : window) {
    place += static_cast<int64_t>(pick(own.slices.size() - place + 1));
    own.slices.insert(own.slices.begin() + place, size);
    own.window_dims.push_back(place++);
  }
  own.vector_axis = pick(2) == 0 ? batch.size() : pick(batch.size() + 1);
  for (int64_t& axis : own.batches) axis += std::cmp_less(axis, own.vector_axis) ? 0 : 1;
  if (own.vector_axis < batch.size() || own.map.size() != 1 || pick(2) == 0)
    batch.insert(batch.begin() + static_cast<int64_t>(own.vector_axis), std::ssize(own.map));
  own.indices = indices(batch, own.map.empty() ? 1 : x.shape[own.map[0]]);
  return own;
}

RandomModule::Item RandomModule::gather(const Item& x) {
  const Indexing own = any_indexing(x);
  const Item sizes = constant(own.sizes);
  return emit(
      "\"stablehlo.dynamic_gather\"(", {x, own.indices, sizes},
      str(") {dimension_numbers = #stablehlo.gather<offset_dims = [", join(own.window_dims),
          "], collapsed_slice_dims = [", join(own.dropped), "], start_index_map = [", join(own.map),
          "], operand_batching_dims = [", join(own.batched), "], start_indices_batching_dims = [",
          join(own.batches), "], index_vector_dim = ", own.vector_axis, ">}"),
      x.element, own.slices);
}

RandomModule::Item RandomModule::scatter(const Item& x) {
  const Indexing own = any_indexing(x);
  const Item updates = argument(x.element, own.slices);
  const std::string scalar = type_of({"", x.element});
  const std::string replace =
      str("({ ^bb0(%p: ", scalar, ", %q: ", scalar, "): stablehlo.return %q : ", scalar, " })");
  return emit(
      "\"stablehlo.scatter\"(", {x, own.indices, updates},
      str(") ", pick(3) == 0 ? replace : any_body(x.element),
          " {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [",
          join(own.window_dims), "], inserted_window_dims = [", join(own.dropped),
          "], scatter_dims_to_operand_dims = [", join(own.map), "], input_batching_dims = [",
          join(own.batched), "], scatter_indices_batching_dims = [", join(own.batches),
          "], index_vector_dim = ", own.vector_axis, ">}"),
      x.element, x.shape);
}

/// Copies a changed window to another place.
RandomModule::Item RandomModule::slice_and_update(const Item& x, const Item& start) {
  const Item next = emit("stablehlo.popcnt", {start}, "", start.element, {});
  Shape sizes = x.shape;
  for (int64_t& size : sizes) size = pick(2) == 0 ? size : 1 + static_cast<int64_t>(pick(size));
  std::vector<Item> from(1 + sizes.size(), start);
  from[0] = x;
  const Item window =
      emit("stablehlo.dynamic_slice", from, str(", sizes = [", join(sizes), "]"), x.element, sizes);
  std::vector<Item> to(2 + sizes.size(), next);
  to[0] = x;
  to[1] = pick(2) == 0 ? window : convert(combine(window), x.element);
  return emit("stablehlo.dynamic_update_slice", to, "", x.element, x.shape);
}

/// Of the same type and shape.
RandomModule::Item RandomModule::alike(const Item& x) {
  const bool can_index =
      !x.shape.empty() && x.shape.size() < 5 && std::ranges::count(x.shape, 0) == 0;
  switch (can_index ? pick(8) : 0) {
    case 1: return scatter(x);
    case 2: return emit("stablehlo.reverse", {x}, ", dims = [0]", x.element, x.shape);
    case 3: return spread_over(reduce(x, {0}), x, {0});
    case 4: return pick(2) == 0 ? branch(x) : loop(x);
    default: return convert(combine(x), x.element);
  }
}

RandomModule::Item RandomModule::branch(const Item& x) {
  const Item index = convert(argument(Element::F32, {}), Element::I32);
  const Item item{str("%", next_++), x.element, x.shape};
  body_ += str("  ", item.name, " = \"stablehlo.case\"(", index.name, ") (");
  for (size_t left = 2 + pick(2); left > 0; --left) {
    body_ += "{\n";
    const Item own = pick(4) == 0 ? x : alike(x);
    body_ += str("  stablehlo.return ", own.name, " : ", type_of(own), " }", left > 1 ? ", " : "");
  }
  body_ += str(") : (tensor<i32>) -> ", type_of(item), "\n");
  return item;
}

/// Two states that feed each other, and a counter.
RandomModule::Item RandomModule::loop(const Item& x) {
  const auto number = [&](size_t value) {
    body_ += str("  %", next_, " = stablehlo.constant dense<", value, "> : tensor<i32>\n");
    return Item{str("%", next_++), Element::I32, {}};
  };
  Item limit = number(pick(4));
  if (pick(3) != 0) {
    limit = argument(Element::I32, {});
    arguments.back().set(0, {pick(5)});
  }
  const Item zero = number(0);
  const Item one = number(1);
  const Item second = pick(2) == 0 ? x : argument(x.element, x.shape);
  const std::string name = str("%loop", next_++);
  const Item turn{name + "turn", Element::I32, {}};
  const Item a{name + "a", x.element, x.shape};
  const Item b{name + "b", x.element, x.shape};
  const std::string types = join(std::array{turn, a, b}, ", ", type_of);
  body_ += str("  ", name, ":3 = stablehlo.while(", turn.name, " = ", zero.name, ", ", a.name,
               " = ", x.name, ", ", b.name, " = ", second.name, ") : ", types, " cond {\n");
  const Item goes_on = emit("stablehlo.compare LT,", {turn, limit}, "", Element::I1, {});
  body_ += str("  stablehlo.return ", goes_on.name, " : tensor<i1> } do {\n");
  const Item counted = emit("stablehlo.add", {turn, one}, "", Element::I32, {});
  const bool can_index = !x.shape.empty() && std::ranges::count(x.shape, 0) == 0;
  Item next = can_index && pick(4) == 0 ? slice_and_update(a, turn) : alike(a);
  if (pick(2) == 0)
    next = emit("stablehlo.add", {next, pick(3) == 0 ? x : b}, "", x.element, x.shape);
  const Item other = among({a, b, next});
  const bool swaps = pick(3) == 0;
  body_ += str("  stablehlo.return ", counted.name, ", ", (swaps ? other : next).name, ", ",
               (swaps ? next : other).name, " : ", types, " }\n");
  const Item last{name + "#1", x.element, x.shape};
  const Item both =
      emit("stablehlo.add", {last, {name + "#2", x.element, x.shape}}, "", x.element, x.shape);
  return pick(2) == 0 ? last : both;
}

}  // namespace stride0
