#include "tests/support.h"
#include "tests/ulp.h"

namespace stride0 {
namespace {

TEST(Math, UnaryF32IsWithin3Ulp) {
  for (const Op op : own_unary) {
    const WorstError worst = sweep_f32(op, 4099);
    EXPECT_LE(worst.ulp, 3) << info(op).name << " at " << worst.x;
  }
}

TEST(Math, SpecialValuesAndTheOtherFunctionsAreWithin3Ulp) {
  const auto check = [](std::span<const Op> ops, Element type) {
    for (const Op op : ops) {
      const WorstError worst = sample(op, type, 50'000);
      EXPECT_LE(worst.ulp, 3) << info(op).name << " of " << name_of(type) << " at " << worst.x
                              << ", " << worst.y;
    }
  };
  for (const Element type : {Element::F32, Element::F64}) {
    check(own_unary, type);
    check(own_binary, type);
  }
}

std::vector<double> run_on(const std::string& op, Element type, const std::vector<long double>& x,
                           const std::vector<long double>& y) {
  const std::string tensor = str("?x", name_of(type));
  const Shape shape = {std::ssize(x)};
  return values_of(
      compile_text(one_op(str("stablehlo.", op, " %a0, %a1"), {tensor, tensor}, tensor))
          ->run({tensor_of(type, shape, x), tensor_of(type, shape, y)})[0]);
}

TEST(Math, APowerThatIsExactComesOutSo) {
  for (const Element type : {Element::F32, Element::F64})
    EXPECT_THAT(run_on("power", type, {10, 3, -7, 49, 2, 0.5}, {5, 13, 3, 0.5, -100, -20}),
                ElementsAre(100000, 1594323, -343, 7, 0x1p-100, 0x1p20));
}

TEST(Math, IntegerQuotientsAreExactOnBothSidesOfWhatAFloatHolds) {
  const auto executable =
      compile_text(one_op("stablehlo.divide %a0, %a1", {"?xi64", "?xi64"}, "?xi64"));
  for (const int64_t divisor : {1, 3, -7, 49, 1000003}) {
    for (int bits = 20; bits < 63; ++bits) {
      const int64_t multiple = ((int64_t{1} << bits) - 1) / divisor * divisor;
      const std::vector<int64_t> given = {multiple, multiple - 1, -multiple, 1 - multiple};
      const Tensor got =
          executable->run({Tensor::of_integers(Element::I64, {4}, given),
                           Tensor::of_integers(Element::I64, {4}, std::vector(4, divisor))})[0];
      for (int i = 0; i < 4; ++i)
        EXPECT_EQ(static_cast<int64_t>(got.at(i).real), given[i] / divisor);
    }
  }
}

TEST(Math, TheRemainderByAConstantNanIsNan) {
  const auto executable = compile_text(R"(func.func @main(%x: tensor<99xui8>) -> tensor<99xf32> {
    %a = stablehlo.convert %x : (tensor<99xui8>) -> tensor<99xf32>
    %b = stablehlo.constant dense<0x7fc00000> : tensor<99xf32>
    %y = stablehlo.remainder %a, %b : tensor<99xf32>
    return %y : tensor<99xf32> })");
  Random random(1);
  EXPECT_THAT(values_of(executable->run({random_tensor(Element::U8, {99}, random)})[0]),
              ::testing::Each(::testing::IsNan()));
}

TEST(Math, TheMeasureSeesEveryKindOfError) {
  EXPECT_EQ(ulp_error(Element::F32, 1 + 0x1p-22L, 1), 2);
  EXPECT_EQ(ulp_error(Element::F32, 0, 0x1p-147L), 4);
  EXPECT_EQ(ulp_error(Element::F32, -0.0L, 0), INFINITY);
  EXPECT_EQ(ulp_error(Element::F32, 1, NAN), INFINITY);
  EXPECT_EQ(ulp_error(Element::F64, 1e308L, INFINITY), INFINITY);
}

}  // namespace
}  // namespace stride0
