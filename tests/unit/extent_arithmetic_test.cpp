// Arithmetic on extents is exact, or the call is refused.
#include "tests/module_text.h"

namespace stride0 {
namespace {

using namespace module_text;

/// The value of `op` on %n and %m, the extents of an empty tensor, or else the refusal.
std::string outcome(const std::string& op, const std::string& type, int64_t n, int64_t m,
                    const std::string& result = "") {
  const std::string scalar = str("tensor<", type, ">");
  const std::string to = result.empty() ? scalar : str("tensor<", result, ">");
  const std::string text = with(str("func.func @main(%x: tensor<0x?x?xf32>) -> ", to, R"( {
    %0 = stablehlo.get_dimension_size %x, dim = 1 : (tensor<0x?x?xf32>) -> tensor<i32>
    %1 = stablehlo.get_dimension_size %x, dim = 2 : (tensor<0x?x?xf32>) -> tensor<i32>
    %n = stablehlo.convert %0 : (tensor<i32>) -> $
    %m = stablehlo.convert %1 : (tensor<i32>) -> $
    %minus_n = stablehlo.negate %n : $
    %r = )",
                                    op, "\nreturn %r : ", to, "}"),
                                "$", scalar);
  std::string value;
  const std::string refused = refusal([&] {
    const Tensor found = compile_text(text)->run({Tensor(F32, {0, n, m})})[0];
    value = describe(found.element(), found.at(0));
  });
  return value.empty() ? refused : value;
}

auto overflows() { return HasSubstr("arithmetic on extents overflows"); }

TEST(ExtentArithmetic, ProductsSumsAndDifferences) {
  const std::string product = "stablehlo.multiply %n, %m : $";
  EXPECT_EQ(outcome(product, "i32", 46341, 46340), "2147441940");
  EXPECT_EQ(outcome(product, "i32", 0, 7), "0");
  EXPECT_THAT(outcome(product, "i32", 50000, 49000),
              HasSubstr("stablehlo.multiply: arithmetic on extents overflows: the result for 50000 "
                        "and 49000 does not fit i32"));
  EXPECT_THAT(outcome(product, "i32", 65536, 65536), overflows());
  EXPECT_EQ(outcome(product, "i64", 65536, 65536), "4294967296");
  EXPECT_EQ(outcome("stablehlo.add %n, %m : $", "i32", INT32_MAX - 5, 5), str(INT32_MAX));
  EXPECT_THAT(outcome("stablehlo.add %n, %m : $", "i32", INT32_MAX - 5, 6), overflows());
  const std::string difference = "stablehlo.subtract %minus_n, %m : $";
  EXPECT_EQ(outcome(difference, "i32", INT32_MAX, 1), str(INT32_MIN));
  EXPECT_THAT(outcome(difference, "i32", INT32_MAX, 2), overflows());
}

TEST(ExtentArithmetic, PowersShiftsAndConversions) {
  const std::string power = "stablehlo.power %n, %m : $";
  EXPECT_EQ(outcome(power, "i64", 3, 39), "4052555153018976267");
  EXPECT_EQ(outcome(power, "i64", 1, 1000), "1");
  EXPECT_THAT(outcome(power, "i64", 3, 40), overflows());
  EXPECT_THAT(outcome(power, "i64", 2, 64), overflows());
  EXPECT_EQ(outcome("stablehlo.shift_left %n, %m : $", "i32", 3, 29), str(3 << 29));
  EXPECT_THAT(outcome("stablehlo.shift_left %n, %m : $", "i32", 3, 30), overflows());
  const std::string to_byte = "stablehlo.convert %n : ($) -> tensor<ui8>";
  EXPECT_EQ(outcome(to_byte, "i32", 255, 1, "ui8"), "255");
  EXPECT_THAT(outcome(to_byte, "i32", 256, 1, "ui8"), overflows());
}

TEST(ExtentArithmetic, InAShapeToo) {
  const auto executable = compile_text(R"(func.func @main(%x: tensor<0x?xf32>) -> tensor<2xi32> {
    %s = shape.shape_of %x : tensor<0x?xf32> -> tensor<2xindex>
    %n = arith.index_cast %s : tensor<2xindex> to tensor<2xi32>
    %r = stablehlo.multiply %n, %n : tensor<2xi32>
    return %r : tensor<2xi32> })");
  const auto call = [&](int64_t n) { return executable->run({Tensor(F32, {0, n})})[0]; };
  EXPECT_THAT(values_of(call(300)), ElementsAre(0, 90000));
  EXPECT_THAT(refusal([&] { call(1 << 16); }), overflows());
  EXPECT_THAT(refusal([&] { call((int64_t{1} << 32) + 3); }), overflows());
}

TEST(ExtentArithmetic, DataAndConstantsStillWrap) {
  const auto executable = compile_text(R"(func.func @main(%x: tensor<i32>) -> tensor<i32> {
    %c = stablehlo.constant dense<65536> : tensor<i32>
    %zero = stablehlo.multiply %c, %c : tensor<i32>
    %y = stablehlo.multiply %x, %c : tensor<i32>
    %r = stablehlo.add %y, %zero : tensor<i32>
    return %r : tensor<i32> })");
  EXPECT_THAT(values_of(executable->run({scalar(I32, 65537)})[0]), ElementsAre(65536));
}

}  // namespace
}  // namespace stride0
