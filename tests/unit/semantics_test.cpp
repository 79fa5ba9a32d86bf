// Values worked out from the specification, which pin down the reference evaluator and the
// kernels alike.
#include "graph/reference/reference.h"
#include "tests/support.h"

namespace stride0 {
namespace {

using enum Element;
using Numbers = std::vector<long double>;
constexpr long double nan = NAN;
constexpr long double inf = INFINITY;

void expect_result(const std::string& text, const std::vector<Tensor>& arguments,
                   const Tensor& expected) {
  const Graph graph = import_text(text);
  EXPECT_EQ(difference(Reference(graph, arguments).result(0), expected), "") << "reference:\n"
                                                                             << text;
  EXPECT_EQ(difference(compile_text(text)->run(arguments)[0], expected), "") << text;
}

void expect_op(const std::string& op, const std::vector<Tensor>& arguments,
               const Tensor& expected) {
  const auto type = [](const Tensor& t) {
    return str(join(t.shape(), "", [](int64_t extent) { return str(extent, "x"); }),
               name_of(t.element()));
  };
  std::vector<std::string> types(arguments.size());
  std::ranges::transform(arguments, types.begin(), type);
  expect_result(one_op(op, types, type(expected)), arguments, expected);
}

Tensor list(Element element, const Numbers& values) {
  return tensor_of(element, {std::ssize(values)}, values);
}

TEST(Semantics, IntegerDivisionTruncatesAndNeverTraps) {
  const Tensor a = list(I32, {-7, 7, 5, INT32_MIN});
  const Tensor b = list(I32, {2, -2, 0, -1});
  expect_op("stablehlo.divide %a0, %a1", {a, b}, list(I32, {-3, -3, -1, INT32_MIN}));
  expect_op("stablehlo.remainder %a0, %a1", {a, b}, list(I32, {-1, 1, 5, 0}));
}

TEST(Semantics, OverwideShiftsShiftEverythingOut) {
  const Tensor a = list(I8, {-128, -128, 1});
  const Tensor b = list(I8, {8, -1, 7});
  expect_op("stablehlo.shift_left %a0, %a1", {a, b}, list(I8, {0, 0, -128}));
  expect_op("stablehlo.shift_right_arithmetic %a0, %a1", {a, b}, list(I8, {-1, -1, 0}));
}

TEST(Semantics, NanWinsAndZerosKeepTheirSigns) {
  const Tensor a = list(F32, {nan, 1, -0.0L, 0});
  const Tensor b = list(F32, {1, nan, 0, -0.0L});
  expect_op("stablehlo.maximum %a0, %a1", {a, b}, list(F32, {nan, nan, 0, 0}));
  expect_op("stablehlo.minimum %a0, %a1", {a, b}, list(F32, {nan, nan, -0.0L, -0.0L}));
  expect_op("stablehlo.compare LE, %a0, %a1", {a, b}, list(I1, {0, 0, 1, 1}));
  expect_op("stablehlo.compare LT, %a0, %a1, TOTALORDER", {a, b}, list(I1, {0, 1, 1, 0}));
}

/// From real and imaginary parts in turn.
Tensor complex_list(const Numbers& parts) {
  const Tensor all(C128, {std::ssize(parts) / 2});
  const Tensor given = list(F64, parts);
  std::ranges::copy(given.bytes(), all.bytes().begin());
  return all;
}

TEST(Semantics, ComplexQuotientsReachBothEndsOfTheRange) {
  constexpr long double huge = 0x1.8p1023L;
  constexpr long double tiny = 0x1p-1074L;
  expect_op("stablehlo.divide %a0, %a1",
            {complex_list({huge, huge, huge, huge, 5 * tiny, 5 * tiny, huge, tiny}),
             complex_list({huge, huge, 4, 2, 2 * tiny, tiny, 1, 0})},
            complex_list({1, 0, huge * 3 / 10, huge / 10, 3, 1, huge, tiny}));
}

TEST(Semantics, OneToAnyComplexPowerIsOne) {
  const Tensor ones = complex_list({1, 0, 1, 0, 1, 0});
  expect_op("stablehlo.power %a0, %a1", {ones, complex_list({inf, 0, nan, 2, 3, -inf})}, ones);
}

TEST(Semantics, ConversionsSaturateAndRoundOnce) {
  expect_op("stablehlo.convert %a0", {list(F32, {nan, inf, -1e10, -1.9})},
            list(I32, {0, INT32_MAX, INT32_MIN, -1}));
  expect_op("stablehlo.convert %a0", {list(F64, {1 + 0x1p-11L + 0x1p-40L, 65520})},
            list(F16, {1 + 0x1p-10L, inf}));
  expect_op("stablehlo.convert %a0", {list(I64, {0x1p60L + 0x1p52L + 1})},
            list(BF16, {0x1p60L + 0x1p53L}));
}

TEST(Semantics, DerivedOps) {
  expect_op("chlo.next_after %a0, %a1", {list(F32, {0, 1, -1, 1}), list(F32, {-1, 2, 0, nan})},
            list(F32, {-0x1p-149L, 1 + 0x1p-23L, -1 + 0x1p-24L, nan}));
  expect_op("stablehlo.reduce_precision %a0, format = e5m2", {list(F32, {1.125, 1.375, 1e6, 1e-9})},
            list(F32, {1, 1.5, inf, 0}));
  expect_op("chlo.is_neg_inf %a0", {list(F16, {inf, -inf, nan})}, list(I1, {0, 1, 0}));
  expect_op("stablehlo.clamp %a0, %a1, %a2",
            {tensor_of(I32, {}, {5}), list(I32, {0, 9}), tensor_of(I32, {}, {3})},
            list(I32, {3, 3}));
  expect_op("stablehlo.bitcast_convert %a0", {list(U16, {0x0102})}, tensor_of(U8, {1, 2}, {2, 1}));
}

TEST(Semantics, DataMovement) {
  const Tensor x = list(I32, {1, 2, 3, 4});
  const Tensor zero = tensor_of(I32, {}, {0});
  expect_op("stablehlo.pad %a0, %a1, low = [-1], high = [2], interior = [1]", {x, zero},
            list(I32, {0, 2, 0, 3, 0, 4, 0, 0}));
  expect_op("stablehlo.pad %a0, %a1, low = [-6], high = [3], interior = [0]", {x, zero},
            list(I32, {0}));
  expect_op("stablehlo.dynamic_pad %a0, %a1, %a2, %a3, %a4",
            {x, zero, list(I32, {1}), list(I32, {-2}), list(I32, {0})}, list(I32, {0, 1, 2}));
  expect_op("stablehlo.dynamic_slice %a0, %a1, sizes = [2]", {x, tensor_of(I32, {}, {9})},
            list(I32, {3, 4}));
  expect_op("stablehlo.dynamic_update_slice %a0, %a1, %a2",
            {x, list(I32, {8, 9}), tensor_of(I32, {}, {1})}, list(I32, {1, 8, 9, 4}));
  expect_op("stablehlo.broadcast %a0, sizes = [2]", {list(I32, {1, 2})},
            tensor_of(I32, {2, 2}, {1, 2, 1, 2}));
  expect_op("chlo.broadcast_subtract %a0, %a1 {broadcast_dimensions = array<i64: 0>}",
            {tensor_of(I32, {2, 2}, {5, 6, 7, 8}), list(I32, {1, 2})},
            tensor_of(I32, {2, 2}, {4, 5, 5, 6}));
}

TEST(Semantics, GatherWithUnevenAndClampedIndices) {
  expect_result(R"(func.func @main(%x: tensor<2x3xi32>) -> tensor<2x4xi32> {
    %at = stablehlo.constant dense<[2, 0, 7, -1]> : tensor<4xi32>
    %0 = "stablehlo.gather"(%x, %at) <{dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [1],
        start_index_map = [1], index_vector_dim = 1>, slice_sizes = array<i64: 2, 1>}> : (tensor<2x3xi32>, tensor<4xi32>) -> tensor<2x4xi32>
    return %0 : tensor<2x4xi32>
  })",
                {tensor_of(I32, {2, 3}, {1, 2, 3, 4, 5, 6})},
                tensor_of(I32, {2, 4}, {3, 1, 3, 1, 6, 4, 6, 4}));
}

TEST(Semantics, OnlyTheTakenBranchIsChecked) {
  const std::string text =
      R"(func.func @main(%which: tensor<i32>, %x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
    %0 = "stablehlo.case"(%which) ({
      %sum = stablehlo.add %x, %y : tensor<?xf32>
      stablehlo.return %sum : tensor<?xf32>
    }, {
      stablehlo.return %y : tensor<?xf32>
    }) : (tensor<i32>) -> tensor<?xf32>
    %1 = stablehlo.negate %0 : tensor<?xf32>
    return %1 : tensor<?xf32>
  })";
  const Tensor x = list(F32, {1, 2});
  expect_result(text, {tensor_of(I32, {}, {0}), x, x}, list(F32, {-2, -4}));
  expect_result(text, {tensor_of(I32, {}, {-1}), x, list(F32, {7, 8, 9})}, list(F32, {-7, -8, -9}));
  EXPECT_THAT(
      refusal([&] { compile_text(text)->run({tensor_of(I32, {}, {0}), x, list(F32, {7})}); }),
      HasSubstr("the operands' shapes [2] and [1] must be equal"));
}

TEST(Semantics, LinalgBodiesSeeIndicesOuterScalarsAndTransposedOutputs) {
  expect_result(
      R"(func.func @main(%x: tensor<?xi32>, %k: i32, %init: tensor<?x?xi32>) -> tensor<?x?xi32> {
    %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j, i)>], iterator_types = ["parallel", "parallel"]}
        ins(%x : tensor<?xi32>) outs(%init : tensor<?x?xi32>) {
    ^bb0(%a: i32, %old: i32):
      %j = linalg.index 1 : index
      %row = arith.index_cast %j : index to i32
      %q = arith.floordivsi %a, %k : i32
      %small = arith.cmpi ult, %a, %k : i32
      %one = arith.extsi %small : i1 to i32
      %t = arith.addi %q, %row : i32
      %r = arith.addi %t, %one : i32
      linalg.yield %r : i32
    } -> tensor<?x?xi32>
    return %0 : tensor<?x?xi32>
  })",
      {list(I32, {-7, 1, 9}), tensor_of(I32, {}, {2}), tensor_of(I32, {2, 3}, Numbers(6))},
      tensor_of(I32, {2, 3}, {-4, -1, 4, -3, 0, 5}));
}

TEST(Semantics, ALongIotaCountsAcrossTiles) {
  const std::string text = one_op("stablehlo.dynamic_iota %a0, dim = 0", {"1xi64"}, "?xf32");
  const Tensor result = compile_text(text)->run({list(I64, {3'000'001})})[0];
  const std::vector<double> values = values_of(result);
  for (size_t i = 0; i < values.size(); ++i) ASSERT_EQ(values[i], i);
}

TEST(Semantics, AnUnsignedStartAboveTheSignedRangeClampsToTheEnd) {
  const Tensor x = list(F32, {0, 1, 2, 3});
  const Tensor start = tensor_of(U64, {}, {0x1p63L});
  expect_op("stablehlo.dynamic_slice %a0, %a1, sizes = [2]", {x, start}, list(F32, {2, 3}));
  expect_op("stablehlo.dynamic_update_slice %a0, %a1, %a2", {x, list(F32, {9}), start},
            list(F32, {0, 1, 2, 9}));
}

void expect_math(const std::string& name, const std::vector<Tensor>& arguments,
                 const Tensor& expected) {
  const std::string type = to_string(TensorType{expected.element(), expected.shape()});
  const bool unary = arguments.size() == 1;
  expect_result(str("func.func @main(%a: ", type, unary ? "" : str(", %b: ", type, ", %c: ", type),
                    ") -> ", type, " {\n%0 = math.", name, unary ? " %a" : " %a, %b, %c", " : ",
                    type, "\nreturn %0 : ", type, "\n}"),
                arguments, expected);
}

TEST(Semantics, LogarithmsOfPowersOfTheBaseAreWhole) {
  for (const Element type : {F32, F64}) {
    expect_math("log2", {list(type, {0x1p29, 0x1p-140, 1, 0})}, list(type, {29, -140, 0, -inf}));
    expect_math("log10", {list(type, {1000, 1e9, inf, -1})}, list(type, {3, 9, inf, nan}));
  }
}

TEST(Semantics, FusedMultiplyAddRoundsOnce) {
  // The product lies halfway between two floats, so the smallest addend decides.
  const Tensor x = list(F32, {1 + 0x1p-12, 1 + 0x1p-12, inf, -0.0});
  const Tensor y = list(F32, {1 + 0x1p-12, -1 - 0x1p-12, 1, 1});
  expect_math("fma", {x, y, list(F32, {0x1p-80, 0x1p-80, 1, -0.0})},
              list(F32, {1 + 0x1p-11 + 0x1p-23, -1 - 0x1p-11, inf, -0.0}));
}

TEST(Semantics, FloatsDivideByAConstantZero) {
  for (const Element type : {F16, BF16, F32, F64}) {
    for (const int sign : {1, -1}) {
      const std::string tensor = str("tensor<4x", name_of(type), ">");
      expect_result(
          str("func.func @main(%x: ", tensor, ") -> ", tensor, " {\n",
              "%zero = stablehlo.constant dense<", sign < 0 ? "-" : "", "0.0> : ", tensor,
              "\n%y = stablehlo.divide %x, %zero : ", tensor, "\nreturn %y : ", tensor, "}"),
          {list(type, {3, -inf, 0, nan})}, list(type, {sign * inf, -sign * inf, nan, nan}));
    }
  }
}

TEST(Semantics, BitCountsOfOneBit) {
  expect_math("ctpop", {list(I1, {0, 1})}, list(I1, {0, 1}));
  expect_math("ctlz", {list(I1, {0, 1})}, list(I1, {1, 0}));
  expect_math("cttz", {list(I1, {0, 1})}, list(I1, {1, 0}));
}

TEST(Semantics, IntegerPowersOfAnOperandThatNeverChanges) {
  const std::string text =
      R"(func.func @main(%base: tensor<i64>, %x: tensor<70xi64>) -> tensor<70xi64> {
    %0 = chlo.broadcast_power %base, %x : (tensor<i64>, tensor<70xi64>) -> tensor<70xi64>
    %1 = stablehlo.shift_right_logical %x, %0 : tensor<70xi64>
    %c = stablehlo.constant dense<-1> : tensor<70xi64>
    %2 = stablehlo.power %c, %1 : tensor<70xi64>
    return %2 : tensor<70xi64>
  })";
  expect_result(text, {tensor_of(I64, {}, {1}), list(I64, Numbers(70, 6))},
                list(I64, Numbers(70, -1)));
}

}  // namespace
}  // namespace stride0
