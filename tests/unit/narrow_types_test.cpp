// The 4-bit integers and 8-bit floats, where they differ from the wider types.
#include "tests/module_text.h"

namespace stride0::module_text {
namespace {

/// Of the reference evaluator, and of kernels for the processor and for CUDA.
void expect_values(const std::string& short_text, const std::vector<Tensor>& arguments,
                   const Numbers& values) {
  const std::string text = with(short_text, "T<", "tensor<");
  const Graph graph = import_text(text);
  const Tensor reference = Reference(graph, arguments).result(0);
  const Tensor expected = tensor_of(reference.element(), reference.shape(), values);
  ASSERT_EQ(expected.count(), std::ssize(values)) << text;
  EXPECT_EQ(difference(reference, expected), "") << "reference:\n" << text;
  for (const char* const target : {"host", "cuda"})
    EXPECT_EQ(
        difference(compile_text(text, {{Target::parse(target)}})->run(arguments)[0], expected), "")
        << target << ":\n"
        << text;
}

void expect_op(const std::string& op, const std::vector<Tensor>& arguments,
               const std::string& result, const Numbers& values) {
  std::vector<std::string> types(arguments.size());
  std::ranges::transform(arguments, types.begin(), [](const Tensor& tensor) {
    return str(tensor.shape().empty() ? "" : to_string(tensor.shape()) + "x",
               name_of(tensor.element()));
  });
  expect_values(one_op(op, types, result), arguments, values);
}

void expect_reduction(const std::string& op, const Tensor& row, long double start,
                      long double value) {
  const std::string type(name_of(row.element()));
  expect_values(one_op(str("stablehlo.reduce(%a0 init: %a1) applies stablehlo.", op,
                           " across dimensions = [0]"),
                       {"?x" + type, type}, type),
                {row, scalar(row.element(), start)}, {value});
}

TEST(NarrowTypes, FourBitsWrap) {
  const Tensor a = list(I4, {-8, 7, -3, 1});
  const Tensor b = list(I4, {-1, 2, 0, 4});
  expect_op("stablehlo.divide %a0, %a1", {a, b}, "4xi4", {-8, 3, -1, 0});
  expect_op("stablehlo.power %a0, %a1", {a, b}, "4xi4", {0, 1, 1, 1});
  expect_op("stablehlo.shift_right_logical %a0, %a1", {a, b}, "4xi4", {0, 1, -3, 0});
  expect_op("stablehlo.count_leading_zeros %a0", {a}, "4xi4", {0, 1, 0, 3});
  expect_op("stablehlo.popcnt %a0", {a}, "4xi4", {1, 3, 3, 1});
  expect_op("stablehlo.shift_right_arithmetic %a0, %a1", {list(U4, {8, 7}), list(U4, {2, 9})},
            "2xui4", {14, 0});
}

TEST(NarrowTypes, ConstantsAndIotas) {
  expect_op("stablehlo.iota dim = 0", {}, "10xi4", {0, 1, 2, 3, 4, 5, 6, 7, -8, -7});
  expect_op("stablehlo.iota dim = 0", {}, "12xf8E5M2", {0, 1, 2, 3, 4, 5, 6, 7, 8, 8, 10, 12});
  const std::string text = R"(func.func @main(%x: T<3x$>) -> T<3x$> {
    %list = stablehlo.constant dense<[-7#, 2#, 3#]> : T<3x$>
    %splat = stablehlo.constant dense<-2#> : T<3x$>
    %quotient = stablehlo.divide %x, %splat : T<3x$>
    %y = stablehlo.maximum %quotient, %list : T<3x$>
    return %y : T<3x$> })";
  for (const Element type : {I4, F8E4M3FN, F8E5M2})
    expect_values(with(with(text, "$", str(name_of(type))), "#", type == I4 ? "" : ".0"),
                  {list(type, {6, -6, 0})}, {-3, 3, 3});
}

TEST(NarrowTypes, BitcastsPutTheLowHalfFirst) {
  const std::string op = "stablehlo.bitcast_convert %a0";
  expect_op(op, {list(U16, {0x1F82})}, "1x4xi4", {2, -8, -1, 1});
  expect_op(op, {tensor_of(I4, {1, 2}, {-2, 7})}, "1xf8E4M3FN", {448});
  expect_op(op, {list(F16, {-1})}, "1x2xf8E5M2", {0, -1});
  expect_op(op, {list(I4, {-1})}, "1xui4", {15});
}

TEST(NarrowTypes, TheHostReadsOnlyTheLowHalf) {
  const Tensor start = scalar(I4, 0);
  for (const auto& [byte, first] : {std::pair{0xF2, 3}, std::pair{0x0F, 1}}) {
    start.bytes()[0] = static_cast<char>(byte);
    expect_op("stablehlo.dynamic_slice %a0, %a1, sizes = [1]", {counting(I32, {5}), start}, "1xi32",
              {static_cast<long double>(first)});
  }
}

TEST(NarrowTypes, AFloatWithoutInfinities) {
  const Tensor ends = list(F8E4M3FN, {448, -448, nan, 0});
  expect_op("stablehlo.convert %a0", {list(F32, {464, 465, -inf, 0x1.8p-9})}, "4xf8E4M3FN",
            {448, nan, nan, 0x1p-8});
  expect_op("chlo.is_inf %a0", {ends}, "4xi1", {0, 0, 0, 0});
  expect_op("stablehlo.is_finite %a0", {ends}, "4xi1", {1, 1, 0, 1});
  expect_op("stablehlo.compare LT, %a0, %a1, TOTALORDER",
            {ends, list(F8E4M3FN, {nan, -nan, 448, -0.0})}, "4xi1", {1, 0, 0, 0});
  expect_op("stablehlo.reduce_precision %a0, format = e4m1",
            {list(F8E4M3FN, {448, -448, 416, 1.25})}, "4xf8E4M3FN", {nan, nan, 384, 1});
  expect_op("stablehlo.reduce_precision %a0, format = e3m3", {list(F8E4M3FN, {15, -16, 0.125})},
            "3xf8E4M3FN", {15, nan, 0});
}

TEST(NarrowTypes, Reductions) {
  // In their own type, these sums would stop at 16 and at 8.
  expect_reduction("add", list(F8E4M3FN, Numbers(320, 1)), 0, 320);
  expect_reduction("add", list(F8E5M2, Numbers(320, 1)), 0, 320);
  expect_reduction("add", list(I4, Numbers(99, 3)), 1, -6);
  expect_reduction("maximum", list(I4, Numbers(99, -7)), -8, -7);
  expect_reduction("minimum", list(U4, Numbers(99, 14)), 15, 14);
  for (const Element type : {F8E4M3FN, F8E5M2}) {
    Numbers row(99, -448);
    expect_reduction("maximum", list(type, row), -448, -448);
    row[70] = nan;
    expect_reduction("minimum", list(type, row), 448, nan);
  }
}

TEST(NarrowTypes, DotsAccumulateWidely) {
  const std::string op = "stablehlo.dot_general %a0, %a1, contracting_dims = [0] x [0]";
  const Tensor large = list(F8E4M3FN, {448, -448, 3, 1, 1});
  expect_op(op, {large, list(F8E4M3FN, {448, 448, 2, 1, 1})}, "f8E4M3FN", {8});
  expect_op(op, {list(I4, Numbers(9, -8)), list(I4, Numbers(9, 7))}, "i32", {-504});
  expect_op(op + R"(, algorithm = <lhs_precision_type = f8E4M3FN, rhs_precision_type = f8E5M2,
      accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1,
      num_primitive_operations = 1, allow_imprecise_accumulation = false>)",
            {list(F32, {440}), list(F32, {1.2})}, "f32", {560});
}

}  // namespace
}  // namespace stride0::module_text
