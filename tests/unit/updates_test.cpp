// Random chains of updates, appends and reads of earlier states, and random index arithmetic,
// against the reference evaluator. STRIDE0_SEEDS=N runs more of them.
#include "autotune/problems/problem.h"
#include "graph/builder/indexing.h"
#include "graph/builder/movement.h"
#include "tests/support.h"

namespace stride0 {
namespace {

/// A function of two matrices, whose values are built from any earlier ones.
class RandomChain {
 public:
  explicit RandomChain(Random& random) : random_(random), b_(graph) {
    b_.locate({});
    for (int i = 0; i < 2; ++i) {
      graph.signature.arguments.push_back({Element::I32, Shape(2, dynamic_extent)});
      arguments.push_back(random_tensor(Element::I32, {5, 6}, random));
      items_.push_back({b_.argument(i, graph.signature.arguments[i]), {5, 6}});
    }
    for (size_t steps = 3 + pick(12); steps > 0; --steps) items_.push_back(next());
    for (size_t count = 1 + pick(3); count > 0; --count) {
      const Item& item = count == 1 ? items_.back() : items_[pick(items_.size())];
      graph.results.push_back(item.value);
      graph.signature.results.push_back(graph.signature.arguments[0]);
    }
  }

  Graph graph;
  std::vector<Tensor> arguments;

 private:
  struct Item {
    Value value;
    Shape shape;
  };

  int64_t pick(size_t count) { return static_cast<int64_t>(random_() % count); }
  Item recent() { return items_[items_.size() - 1 - pick(pick(3) == 0 ? items_.size() : 1)]; }

  /// A part of any earlier value that is large enough.
  Item part(const Shape& shape) {
    Item from = items_[pick(items_.size())];
    while (from.shape[0] < shape[0] || from.shape[1] < shape[1]) from = items_[pick(items_.size())];
    const Shape starts = {pick(from.shape[0] - shape[0] + 1), pick(from.shape[1] - shape[1] + 1)};
    Value value =
        b_.slice(from.value, b_.integers(starts),
                 b_.integers({starts[0] + shape[0], starts[1] + shape[1]}), b_.integers({1, 1}));
    if (pick(4) == 0) value = b_.reverse(value, {pick(2)});
    return {pick(4) == 0 ? b_.map(Op::Not, {value}) : value, shape};
  }

  Item next() {
    const Item x = recent();
    Shape shape = x.shape;
    switch (pick(8)) {
      case 0: return {b_.map(Op::Not, {x.value}), shape};
      case 1: return {b_.refine(x.value, {Element::I32, shape}), shape};
      case 2: return part({1 + pick(shape[0]), 1 + pick(shape[1])});
      case 3:
      case 4: {
        const int64_t axis = pick(2);
        shape[axis] = 1;
        const Values pair = {x.value, part(shape).value};
        shape[axis] += x.shape[axis];
        return {b_.concatenate(pick(3) == 0 ? Values{pair[1], pair[0]} : pair, axis), shape};
      }
      default: {
        Item window = items_[pick(items_.size())];
        if (pick(2) == 0 || window.shape[0] > shape[0] || window.shape[1] > shape[1])
          window = part({1 + pick(shape[0]), 1 + pick(shape[1])});
        const Values starts = {b_.integer(pick(shape[0] - window.shape[0] + 1)),
                               b_.integer(pick(shape[1] - window.shape[1] + 1))};
        return {dynamic_update_slice(b_, x.value, window.value, starts), shape};
      }
    }
  }

  Random& random_;
  Builder b_;
  std::vector<Item> items_;
};

Executable compile_graph(const Graph& graph) {
  // The general variants alone, since these tests are of the memory's layout.
  BuildOptions options{.targets = {Target::parse("host")}, .schedule = "blocks"};
  return Executable(plan_build(lower(graph), options));
}

class Chains : public ::testing::TestWithParam<int> {};

TEST_P(Chains, AgreeWithTheReferenceAlsoInPlace) {
  for (const int group_seed : seeds_of_group(GetParam())) {
    for (int seed = 4 * group_seed; seed < 4 * group_seed + 4; ++seed) {
      Random random(seed);
      const RandomChain chain(random);
      Executable executable = compile_graph(chain.graph);
      EXPECT_EQ(check_call(executable, chain.graph, chain.arguments, true), "") << "seed " << seed;
      // A result of an argument's shape overwrites it.
      std::vector<int> targets;
      int next = seed % 2;
      for (const Shape& shape : result_shapes(executable.function(), TensorList(chain.arguments)))
        targets.push_back(shape == Shape{5, 6} && next < 2 ? next++ : -1);
      EXPECT_EQ(check_call_in_place(executable, chain.graph, chain.arguments, targets), "")
          << "seed " << seed << " in place";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Chains, ::testing::Range(0, seed_groups));

/// x[i, j] for a matrix of positions. `index` computes each from an iota and the extent.
Graph look_up(const std::function<Value(Builder&, Value iota, Value extent)>& index, Element type) {
  Graph graph;
  Builder b(graph);
  b.locate({});
  graph.signature.arguments = graph.signature.results = {{Element::I32, Shape(2, dynamic_extent)}};
  const Value x = b.argument(0, graph.signature.arguments[0]);
  const auto half = [&](int axis) { return b.map(Op::Divide, {b.extent(x, axis), b.integer(2)}); };
  const Values batch = {half(0), half(1), b.integer(1)};
  Values columns;
  for (int axis = 0; axis < 2; ++axis)
    columns.push_back(index(b, iota_along(b, batch, axis, type), b.extent(x, axis, type)));
  graph.results = {
      gather_slices(b, x, b.concatenate(columns, 2), b.integers({1, 1}), {{}, {0, 1}, {0, 1}, 2})};
  return graph;
}

TEST(Indices, EvenlySpacedOnesAreAViewHoweverMany) {
  // As JAX writes x[::-2], with a negative index counting from the end.
  const Graph graph = look_up(
      [](Builder& b, Value iota, Value extent) {
        const Value index = b.map(
            Op::Subtract, {b.map(Op::Multiply, {iota, b.number(-2, iota)}), b.number(1, iota)});
        return b.map(Op::Select, {b.map(Op::Less, {index, b.number(0, iota)}),
                                  b.map(Op::Add, {index, extent}), index});
      },
      Element::I32);
  Executable executable = compile_graph(graph);
  for (const char* const shapes : {"4x6", "140x3", "30x200", "131x133"})
    EXPECT_EQ(check_call(executable, graph,
                         make_arguments(executable.function(), parse_shapes(shapes)), true),
              "");
  // A table of these indices would not fit any machine.
  for (const char* const shapes : {"20000000x20000000", "40x2000000000"}) {
    const TensorList tensors(executable.function(), parse_shapes(shapes));
    const OwnedPlan plan(executable.function(), tensors.data(), runtime::Goal::Nests);
    EXPECT_EQ(plan.steps().size(), 1);
    EXPECT_EQ(plan.plan().scratch_bytes, 0);
  }
}

TEST(Indices, OnesThatWrapOrAreClampedKeepTheirMeaning) {
  for (int seed = 0; seed < seed_count(300); ++seed) {
    Random random(seed);
    const auto index = [&](Builder& b, Value iota, Value /*extent*/) {
      constexpr Op ops[] = {Op::Add,       Op::Subtract, Op::Multiply,  Op::Minimum,
                            Op::Maximum,   Op::Divide,   Op::Remainder, Op::Less,
                            Op::LessEqual, Op::Equal,    Op::NotEqual,  Op::Abs};
      constexpr int numbers[] = {-100, -2, -1, 0, 1, 2, 3, 69, 70, 127};
      Value value = iota;
      for (size_t steps = random() % 4; steps > 0; --steps) {
        const Op op = ops[random() % std::size(ops)];
        Values operands = {value, random() % 4 == 0
                                      ? iota
                                      : b.number(numbers[random() % std::size(numbers)], iota)};
        operands.resize(info(op).arity);
        std::ranges::shuffle(operands, random);
        const Value result = b.map(op, operands);
        value = info(op).yields == Yields::Bool ? b.map(Op::Select, {result, value, iota}) : result;
      }
      return value;
    };
    constexpr Element types[] = {Element::I8, Element::U8, Element::I32, Element::I64};
    const Graph graph = look_up(index, types[seed % 4]);
    Executable executable = compile_graph(graph);
    const auto arguments =
        make_arguments(executable.function(), parse_shapes(seed % 3 == 0 ? "140x4" : "6x140"));
    EXPECT_EQ(check_call(executable, graph, arguments, true), "") << "seed " << seed;
  }
}

}  // namespace
}  // namespace stride0
