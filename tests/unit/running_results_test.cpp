// What running sums and their like promise: a fixed order, and the accuracy of a reduction.
#include <cmath>

#include "tests/module_text.h"

namespace stride0 {
namespace {

using namespace module_text;

/// Along an axis of a tensor with static extents, from a constant.
std::string running(const std::string& type, const std::string& body, const std::string& start,
                    int64_t length) {
  const std::string tensor = str("T<", length, "x", type, ">");
  return with(
      str("func.func @main(%x: ", tensor, ") -> ", tensor, " {\n%start = stablehlo.constant dense<",
          start, "> : T<", type, ">\n", R"(%r = "stablehlo.reduce_window"(%x, %start) )",
          region(type, body), " {window_dimensions = array<i64: ", length, ">, padding = dense<[[",
          length - 1, ", 0]]> : T<1x2xi64>} : (", tensor, ", T<", type, ">) -> ", tensor,
          "\nreturn %r : ", tensor, "}"),
      "T<", "tensor<");
}

constexpr const char* product = "%n = stablehlo.multiply %p, %q : $";

TEST(RunningSum, GoesInRunsOfSixteenThatAreCombinedPairwise) {
  // Beside 2^24, a single 1 is lost. So are those of its own run, but not a later run's sum.
  Numbers values(64, 1);
  values[0] = 0x1p24;
  const std::vector sums = evaluate(checked(running("f32", sum, "0.0", 64)), {list(F32, values)});
  EXPECT_EQ(sums[15], 0x1p24);
  EXPECT_EQ(sums[17], 0x1p24 + 2);
  EXPECT_EQ(sums[63], 0x1p24 + 48);
}

TEST(RunningSum, CountsItsStartOnce) {
  const Graph graph = checked(running("f32", sum, "100.0", 40));
  EXPECT_EQ(evaluate(graph, {list(F32, Numbers(40, 1))}).back(), 140);
}

TEST(SameBits, EveryLengthOfARunningSumFollowsTheOrder) {
  const std::string text = workload_text("running_sum", "reduce_more");
  const Graph graph = import_text(text);
  Random random(1);
  for (const char* const target : {"host", "cuda", "opencl"}) {
    const auto executable = compile_text(text, {{Target::parse(target)}});
    for (const int64_t length : {1, 15, 16, 17, 32, 47, 48, 49, 255, 256, 257, 1100, 4097})
      for (const int64_t rows : {1, 3, length > 300 ? 19 : 150}) {
        const std::vector x = {mild_tensor(F32, {rows, length}, random)};
        const auto by_columns = [](const Shape& shape) { return Shape{1, shape[0]}; };
        EXPECT_EQ(check_call(*executable, graph, x, true), "") << target << " " << length;
        EXPECT_EQ(check_call(*executable, graph, x, false, by_columns), "") << target;
      }
  }
}

TEST(Accuracy, ALongRunningSumIsWithinFourUnitsAtEveryPosition) {
  constexpr int64_t length = 1 << 25;
  const auto executable = compile_text(running("f32", sum, "0.0", length));
  Random random(1);
  for (const bool is_constant : {true, false}) {
    const Tensor x(F32, {length});
    const std::span terms(reinterpret_cast<float*>(x.bytes().data()), length);
    for (float& term : terms)
      term = is_constant ? 0.1F : std::generate_canonical<float, 24>(random);
    const Tensor result = executable->run({x})[0];
    const auto* const sums = reinterpret_cast<const float*>(result.bytes().data());
    long double exact = 0;
    long double worst = 0;
    for (int64_t i = 0; i < length; ++i) {
      exact += terms[i];
      worst = std::max(worst,
                       std::abs(sums[i] - exact) / (std::nextafter(sums[i], INFINITY) - sums[i]));
    }
    EXPECT_LE(worst, 4);
  }
}

TEST(RunningResult, GoesInRunsWhereItsBodyRoundsAndIsAssociative) {
  const std::string hypotenuse = R"(%a = stablehlo.multiply %p, %p : $
    %b = stablehlo.multiply %q, %q : $
    %c = stablehlo.add %a, %b : $
    %n = stablehlo.sqrt %c : $)";
  const std::string halving = R"(%h = stablehlo.constant dense<0.5> : $
    %a = stablehlo.multiply %p, %h : $
    %n = stablehlo.add %a, %q : $)";
  const std::string either = R"(%a = stablehlo.multiply %p, %q : $
    %b = stablehlo.add %p, %q : $
    %n = stablehlo.subtract %b, %a : $)";
  Random random(1);
  for (const auto& [element, body, start, order] :
       {std::tuple<Element, std::string, std::string, std::string>{F64, product, "1.0",
                                                                   "Associative"},
        {C64, product, "(1.0, 0.0)", "Associative"},
        {F32, either, "0.0", "Associative"},
        {F32, hypotenuse, "0.0", "InSequence"},  // whose start is no identity for negative numbers
        {F32, halving, "0.0", "InSequence"},
        {I32, sum, "0", "Commutative"}}) {
    const std::string text = running(std::string(name_of(element)), body, start, 70);
    const Graph graph = checked(text);
    EXPECT_THAT(outline(graph), ElementsAre(HasSubstr(order))) << text;
    EXPECT_EQ(check_call(*compile_text(text), graph, {mild_tensor(element, {70}, random)}, true),
              "");
  }
}

}  // namespace
}  // namespace stride0
