// Random graphs, types, shapes, expansions and strides, against the reference evaluator.
// STRIDE0_SEEDS=N runs more of them.
#include <numeric>

#include "tests/support.h"

namespace stride0 {
namespace {

/// Writes a module whose extents are all dynamic, while tracking the shapes of one call.
class RandomModule {
 public:
  explicit RandomModule(Random& random) : random_(random) {
    Shape shape(pick(4));
    for (int64_t& extent : shape) extent = among<int64_t>({1, 2, 3, 4, 5, 6, 8, 9});
    if (!shape.empty())
      shape[pick(2) == 0 ? pick(shape.size()) : shape.size() - 1] =
          among<int64_t>({0, 1, 3, 7, 8, 15, 16, 17, 24, 33, 64, 65, 130});
    Item item = argument(any_element(), shape);
    std::vector<Item> results;
    for (size_t steps = 2 + pick(7); steps > 0; --steps) {
      item = pick(2) == 0 ? combine(item) : move(item);
      if (pick(6) == 0) results.push_back(item);
    }
    results.push_back(item);
    const std::string types = join(results, ", ", type_of);
    text = str("func.func @main(", join(parameters_), ") -> (", types, ") {\n", body_, "  return ",
               join(results, ", ", [](const Item& i) { return i.name; }), " : ", types, "\n}\n");
  }

  std::string text;
  std::vector<Tensor> arguments;

 private:
  struct Item {
    std::string name;
    Element element;
    Shape shape;
  };

  size_t pick(size_t count) { return random_() % count; }
  template <typename T>
  T among(std::initializer_list<T> values) {
    return values.begin()[pick(values.size())];
  }
  Element any_element() {
    return pick(3) == 0 ? Element::F32 : static_cast<Element>(pick(element_table.size()));
  }
  static std::string type_of(const Item& item) {
    return to_string(TensorType{item.element, Shape(item.shape.size(), dynamic_extent)});
  }

  Item argument(Element element, const Shape& shape) {
    const Item item{str("%arg", arguments.size()), element, shape};
    parameters_.push_back(str(item.name, ": ", type_of(item)));
    arguments.push_back(random_tensor(element, shape, random_));
    return item;
  }

  Item emit(const std::string& op, const std::vector<Item>& operands, const std::string& rest,
            Element element, const Shape& shape) {
    const Item item{str("%", next_++), element, shape};
    body_ += str("  ", item.name, " = ", op, " ",
                 join(operands, ", ", [](const Item& i) { return i.name; }), rest, " : (",
                 join(operands, ", ", type_of), ") -> ", type_of(item), "\n");
    return item;
  }

  Item constant(const Shape& values) {
    const std::string type = str("tensor<", values.size(), "xi64>");
    body_ += str("  %c", next_, " = stablehlo.constant dense<[", join(values), "]> : ", type,
                 "\n  %", next_, " = tensor.cast %c", next_, " : ", type, " to tensor<?xi64>\n");
    return {str("%", next_++), Element::I64, {std::ssize(values)}};
  }

  Item convert(const Item& x, Element to) {
    return emit("stablehlo.convert", {x}, "", to, x.shape);
  }

  Item combine(const Item& x) {
    if (pick(4) == 0) return convert(x, any_element());
    const OpInfo* row = nullptr;
    while (row == nullptr || row->yields != Yields::Same || row->arity > 2 ||
           !is(x.element, row->kinds) || !is_exact(row->op, x.element))
      row = &op_table[pick(op_table.size())];
    if (row->arity == 1) return emit(str("stablehlo.", row->name), {x}, "", x.element, x.shape);
    Shape own(x.shape.begin() + static_cast<int64_t>(pick(3) == 0 ? pick(x.shape.size() + 1) : 0),
              x.shape.end());
    for (int64_t& extent : own) extent = pick(3) == 0 ? 1 : extent;
    Item other = argument(x.element, own);
    if (pick(5) == 0) other = convert(argument(any_element(), own), x.element);
    if (pick(8) == 0 && !own.empty())
      other = emit("stablehlo.dynamic_iota", {constant(own)}, str(", dim = ", pick(own.size())),
                   x.element, own);
    if (pick(6) == 0)
      return emit("chlo.broadcast_select",
                  {emit("chlo.broadcast_compare", {x, other}, R"( {comparison_direction = "LE"})",
                        Element::I1, x.shape),
                   other, x},
                  "", x.element, x.shape);
    return emit(str("chlo.broadcast_", row->name),
                pick(2) == 0 ? std::vector{x, other} : std::vector{other, x}, "", x.element,
                x.shape);
  }

  Item move(const Item& x) {
    const size_t rank = x.shape.size();
    const size_t axis = rank == 0 ? 0 : pick(rank);
    Shape shape = x.shape;
    switch (rank == 0 ? 0 : pick(7)) {
      case 0: return broadcast(x);
      case 1: {
        std::ranges::shuffle(shape, random_);
        if (rank > 1 && pick(2) == 0) {
          shape[rank - 2] *= shape.back();
          shape.pop_back();
        }
        return emit("stablehlo.dynamic_reshape", {x, constant(shape)}, "", x.element, shape);
      }
      case 2: return emit("stablehlo.reverse", {x}, str(", dims = [", axis, "]"), x.element, shape);
      case 3: {
        Shape starts(rank, 0);
        Shape steps(rank, 1);
        starts[axis] = static_cast<int64_t>(pick(shape[axis] / 2 + 1));
        steps[axis] = among<int64_t>({1, 1, 2, 3, 5});
        shape[axis] = (shape[axis] - starts[axis] + steps[axis] - 1) / steps[axis];
        return emit("stablehlo.real_dynamic_slice",
                    {x, constant(starts), constant(x.shape), constant(steps)}, "", x.element,
                    shape);
      }
      case 4: {
        if (pick(2) == 0) shape[axis] = static_cast<int64_t>(pick(4));
        const Item other = shape == x.shape ? combine(x) : argument(x.element, shape);
        shape[axis] += x.shape[axis];
        return emit("stablehlo.concatenate", {x, convert(other, x.element)}, str(", dim = ", axis),
                    x.element, shape);
      }
      case 5: {
        Shape low(rank, 0);
        Shape high(rank, 0);
        Shape interior(rank, 0);
        low[axis] = static_cast<int64_t>(pick(4)) - 1;
        high[axis] = static_cast<int64_t>(pick(2)) + 1;
        interior[axis] = pick(4) == 0 ? 1 : 0;
        shape[axis] +=
            low[axis] + high[axis] + std::max<int64_t>(shape[axis] - 1, 0) * interior[axis];
        return emit("stablehlo.pad", {x, argument(x.element, {})},
                    str(", low = [", join(low), "], high = [", join(high), "], interior = [",
                        join(interior), "]"),
                    x.element, shape);
      }
      default: {
        Shape order(rank);
        std::iota(order.begin(), order.end(), 0);
        std::ranges::shuffle(order, random_);
        for (size_t i = 0; i < rank; ++i) shape[i] = x.shape[order[i]];
        return emit("stablehlo.transpose", {x}, str(", dims = [", join(order), "]"), x.element,
                    shape);
      }
    }
  }

  Item broadcast(const Item& x) {
    Shape axes(std::min<size_t>(x.shape.size() + 1, 5));
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::shuffle(axes, random_);
    Shape shape(axes.size(), among<int64_t>({1, 2, 3, 4}));
    axes.resize(x.shape.size());
    if (pick(2) == 0) std::ranges::sort(axes);
    for (size_t i = 0; i < axes.size(); ++i)
      shape[axes[i]] = x.shape[i] == 1 ? among<int64_t>({1, 2, 9}) : x.shape[i];
    return emit("stablehlo.dynamic_broadcast_in_dim", {x, constant(shape)},
                str(", dims = [", join(axes), "]"), x.element, shape);
  }

  Random& random_;
  std::vector<std::string> parameters_;
  std::string body_;
  int next_ = 0;
};

/// Axes in any order, some backwards, some with gaps.
Shape random_strides(const Shape& shape, Random& random) {
  std::vector<size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (random() % 2 == 0) std::ranges::shuffle(order, random);
  Shape strides(shape.size());
  int64_t stride = random() % 4 == 0 ? 2 : 1;
  for (const size_t axis : order) {
    strides[axis] = random() % 5 == 0 ? -stride : stride;
    stride *= shape[axis] + (random() % 4 == 0 ? 1 : 0);
  }
  return strides;
}

void check_seed(int seed, const char* target) {
  Random random(seed);
  const RandomModule module(random);
  const std::string shapes =
      join(module.arguments, ",", [](const Tensor& tensor) { return to_string(tensor.shape()); });
  SCOPED_TRACE(str("seed ", seed, ", --target ", target, " --shapes ", shapes, "\n", module.text));
  const Graph graph = import_text(module.text);
  // Specialised for these shapes half of the time; otherwise as a library would be.
  const auto executable = compile_text(
      module.text,
      {.targets = {Target::parse(target)}, .shapes = std::vector(seed % 2, parse_shapes(shapes))});
  EXPECT_EQ(check_call(*executable, graph, module.arguments, seed % 4 < 2), "");
  EXPECT_EQ(check_call(*executable, graph, module.arguments, seed % 4 >= 2,
                       [&](const Shape& shape) { return random_strides(shape, random); }),
            "")
      << "with strides";
}

class Property : public ::testing::TestWithParam<int> {};

TEST_P(Property, KernelsAgreeWithTheReference) {
  for (const int seed : seeds_of_group(GetParam())) check_seed(seed, "host");
}

INSTANTIATE_TEST_SUITE_P(Seeds, Property, ::testing::Range(0, seed_groups));

TEST(PropertyOnOpenCl, KernelsAgreeWithTheReference) {
  for (int seed = 0; seed < 8; ++seed) check_seed(seed, "opencl");
}

}  // namespace
}  // namespace stride0
