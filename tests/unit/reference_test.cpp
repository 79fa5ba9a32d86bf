// The reference evaluator's own definitions of data movement, on the specification's examples.
#include "graph/reference/reference.h"

#include "tests/support.h"

namespace stride0 {
namespace {

using enum Element;

Tensor counting(const Shape& shape, int first = 1) {
  const Tensor tensor(I32, shape);
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, {encode_integer(I32, first + i)});
  return tensor;
}

Tensor index(long double value, Element type = I64) { return tensor_of(type, {}, {value}); }

std::string type_of(const Tensor& tensor) {
  return str(join(tensor.shape(), "", [](int64_t extent) { return str(extent, "x"); }),
             name_of(tensor.element()));
}

/// Turns the last node of each expansion into a wrong constant, of a wrong shape.
int spoil_expansions(Graph& graph) {
  int spoilt = 0;
  for (Node& node : graph.nodes) {
    if (!node.definition) continue;
    node.kind = NodeKind::Constant;
    node.literal = counting({1000}, 77);
    ++spoilt;
  }
  return spoilt;
}

/// The definition must not lean on the expansion, and the expansion must agree with it.
void expect_op(const std::string& op, const std::vector<Tensor>& arguments,
               const Tensor& expected) {
  std::vector<std::string> types(arguments.size());
  std::ranges::transform(arguments, types.begin(), type_of);
  const Graph graph = import_text(one_op(op, types, type_of(expected)));

  Graph defined = graph;
  EXPECT_GT(spoil_expansions(defined), 0) << op;
  EXPECT_EQ(difference(Reference(defined, arguments).result(0), expected), "") << op;

  Graph expanded = graph;
  for (Node& node : expanded.nodes) node.definition.reset();
  EXPECT_EQ(difference(Reference(expanded, arguments).result(0), expected), "") << op;
}

TEST(Reference, Transpose) {
  expect_op("stablehlo.transpose %a0, dims = [2, 1, 0]", {counting({2, 3, 2})},
            tensor_of(I32, {2, 3, 2}, {1, 7, 3, 9, 5, 11, 2, 8, 4, 10, 6, 12}));
  expect_op("stablehlo.transpose %a0, dims = [1, 2, 0]", {counting({2, 1, 3})},
            tensor_of(I32, {1, 3, 2}, {1, 4, 2, 5, 3, 6}));
}

TEST(Reference, Pad) {
  expect_op(
      "stablehlo.pad %a0, %a1, low = [0, 1], high = [2, 1], interior = [1, 2]",
      {counting({2, 3}), index(0, I32)},
      tensor_of(I32, {5, 9}, {0, 1, 0, 0, 2, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 5,
                              0, 0, 6, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}));
  expect_op("stablehlo.pad %a0, %a1, low = [-1], high = [-2], interior = [1]",
            {counting({4}), index(9, I32)}, tensor_of(I32, {4}, {9, 2, 9, 3}));
  expect_op("stablehlo.pad %a0, %a1, low = [-3], high = [3], interior = [0]",
            {counting({2}), index(9, I32)}, tensor_of(I32, {2}, {9, 9}));
}

TEST(Reference, Gather) {
  expect_op(R"("stablehlo.gather"(%a0, %a1) {slice_sizes = array<i64: 1, 2, 2>,
                dimension_numbers = #stablehlo.gather<offset_dims = [2, 3],
                collapsed_slice_dims = [0], start_index_map = [1, 0], index_vector_dim = 2>})",
            {counting({3, 4, 2}), tensor_of(I64, {2, 3, 2}, {0, 0, 1, 0, 2, 1, 0, 1, 1, 1, 0, 9})},
            tensor_of(I32, {2, 3, 2, 2}, {1, 2,  3,  4,  3,  4,  5,  6,  13, 14, 15, 16,
                                          9, 10, 11, 12, 11, 12, 13, 14, 17, 18, 19, 20}));
  expect_op(R"("stablehlo.gather"(%a0, %a1) {slice_sizes = array<i64: 2, 1>,
                dimension_numbers = #stablehlo.gather<offset_dims = [0],
                collapsed_slice_dims = [1], start_index_map = [1], index_vector_dim = 1>})",
            {counting({2, 3}), tensor_of(I8, {3}, {2, -4, 1})},
            tensor_of(I32, {2, 3}, {3, 1, 2, 6, 4, 5}));
}

TEST(Reference, DynamicSliceClampsItsStarts) {
  const std::string op = "stablehlo.dynamic_slice %a0, %a1, %a2, sizes = [2, 2]";
  expect_op(op, {counting({4, 4}), index(-1), index(3)}, tensor_of(I32, {2, 2}, {3, 4, 7, 8}));
  expect_op(op, {counting({4, 4}), index(0x1p63L, U64), index(1, U64)},
            tensor_of(I32, {2, 2}, {10, 11, 14, 15}));
}

TEST(Reference, DynamicUpdateSliceClampsItsStarts) {
  expect_op("stablehlo.dynamic_update_slice %a0, %a1, %a2, %a3",
            {counting({3, 3}), counting({2, 2}, 21), index(-1), index(3)},
            tensor_of(I32, {3, 3}, {1, 21, 22, 4, 23, 24, 7, 8, 9}));
}

TEST(Reference, Iota) {
  expect_op("stablehlo.iota dim = 0", {}, tensor_of(I32, {2, 3}, {0, 0, 0, 1, 1, 1}));
  expect_op("stablehlo.iota dim = 1", {}, tensor_of(F32, {2, 3}, {0, 1, 2, 0, 1, 2}));
}

TEST(Reference, BitcastBetweenWidths) {
  const std::string op = "stablehlo.bitcast_convert %a0";
  const Tensor whole = tensor_of(U64, {1}, {0x0123456789ABCDEF});
  const Tensor pieces = tensor_of(U16, {1, 4}, {0xCDEF, 0x89AB, 0x4567, 0x0123});
  const Tensor complex(C64, {1});
  complex.set(0, {0x89ABCDEF, 0x01234567});
  for (const auto& [a, b] : {std::pair{whole, pieces}, {complex, pieces}, {complex, whole}}) {
    expect_op(op, {a}, b);
    expect_op(op, {b}, a);
  }
}

}  // namespace
}  // namespace stride0
