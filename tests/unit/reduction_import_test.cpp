// Reductions from text to graph: their syntax, how they are classified, what is refused, and what
// the reference evaluator makes of them.
#include "tests/module_text.h"

namespace stride0::module_text {
namespace {

std::string applying(const std::string& op, const std::string& type, const std::string& from,
                     const std::string& axes, const std::string& to) {
  return one_op(str("stablehlo.reduce(%a0 init: %a1) applies stablehlo.", op,
                    " across dimensions = [", axes, "]"),
                {from + type, type}, to + type);
}

std::string reducing(const std::string& body, const std::string& from, const std::string& axes,
                     const std::string& to) {
  return one_op(str(R"("mhlo.reduce"(%a0, %a1) )", body, " {dimensions = array<i64", axes, ">}"),
                {from + "i32", "i32"}, to);
}

TEST(Reduce, TheStartValueCountsOnce) {
  const Graph graph = checked(applying("add", "i64", "?x?x", "1", "?x"));
  EXPECT_THAT(outline(graph), ElementsAre("Commutative i64 [1]"));
  EXPECT_THAT(evaluate(graph, {counting(I64, {2, 40}), scalar(I64, 1000)}),
              ElementsAre(1820, 3420));
  EXPECT_THAT(evaluate(graph, {Tensor(I64, {2, 0}), scalar(I64, 7)}), ElementsAre(7, 7));
}

TEST(Reduce, AnEmptyAxisGivesTheStartValueForEveryOpAndType) {
  Random random(1);
  for (size_t i = 0; i < element_table.size(); ++i) {
    const auto type = static_cast<Element>(i);
    for (const Op op :
         {Op::Add, Op::Multiply, Op::Minimum, Op::Maximum, Op::And, Op::Or, Op::Xor}) {
      if (!is(type, info(op).kinds)) continue;
      const Graph graph = checked(applying(str(info(op).name), str(name_of(type)), "?x", "0", ""));
      for (int trial = 0; trial < 100; ++trial) {
        const Tensor start = random_tensor(type, {}, random);
        ASSERT_EQ(difference(Reference(graph, {Tensor(type, {0}), start}).result(0), start), "")
            << info(op).name << " " << name_of(type);
      }
    }
  }
}

TEST(Reduce, AnyOtherBodyRunsInRowMajorOrder) {
  const Graph graph = checked(reducing(region("i32", digits), "2x2x2x", ": 2, 0", "2xi32"));
  EXPECT_THAT(outline(graph), ElementsAre("InSequence i32 [0, 2]"));
  EXPECT_THAT(evaluate(graph, {counting(I32, {2, 2, 2}), scalar(I32, 9)}),
              ElementsAre(91256, 93478));
  const Graph no_axes = checked(reducing(region("i32", digits), "2x", "", "2xi32"));
  EXPECT_THAT(outline(no_axes), IsEmpty());
  EXPECT_THAT(evaluate(no_axes, {counting(I32, {2}), scalar(I32, 9)}), ElementsAre(91, 92));
}

TEST(Reduce, ABodyMayBeWiderOrIgnoreItsElements) {
  EXPECT_THAT(evaluate(checked(reducing(region("i64", sum), "2x", ": 0", "i64")),
                       {list(I32, {INT32_MAX, INT32_MAX}), scalar(I32, 2)}),
              ElementsAre(0x1p32));
  EXPECT_THAT(evaluate(checked(reducing(region("i32", "%n = stablehlo.add %p, %p : $"), "3x", ": 0",
                                        "i32")),
                       {counting(I32, {3}), scalar(I32, 5)}),
              ElementsAre(40));
}

TEST(Reduce, IndependentAccumulatorsAreSeparateAndProducersStayOutside) {
  const Graph graph = checked(R"(
    func.func private @square(%v: T<f32>) -> T<f32> {
      %s = stablehlo.multiply %v, %v : T<f32>
      return %s : T<f32>
    }
    func.func @main(%x: T<3xf32>, %y: T<3xi32>, %scale: T<f32>, %i: T<i32>) -> (T<f32>, T<i32>) {
      %r:2 = stablehlo.reduce(%x init: %scale), (%y init: %i) across dimensions = [0]
          : (T<3xf32>, T<3xi32>, T<f32>, T<i32>) -> (T<f32>, T<i32>)
       reducer(%a: T<f32> loc("a"), %b: T<f32> loc(unknown)) (%c: T<i32>, %d: T<i32>) {
        %s = func.call @square(%b) : (T<f32>) -> T<f32>
        %t = stablehlo.multiply %s, %scale : T<f32>
        %u = stablehlo.add %t, %a : T<f32>
        %v = stablehlo.minimum %c, %d : T<i32>
        stablehlo.return %u, %v : T<f32>, T<i32>
      }
      return %r#0, %r#1 : T<f32>, T<i32>
    })");
  EXPECT_THAT(outline(graph), ElementsAre("Commutative f32 [0]", "Commutative i32 [0]"));
  const std::vector arguments = {counting(F32, {3}), list(I32, {4, -2, 7}), scalar(F32, 2),
                                 scalar(I32, 0)};
  EXPECT_THAT(evaluate(graph, arguments, 0), ElementsAre(30));
  EXPECT_THAT(evaluate(graph, arguments, 1), ElementsAre(-2));
}

TEST(Reduce, HalfPrecisionSumsAreRoundedOnce) {
  const Graph graph = checked(applying("add", "bf16", "?x", "0", ""));
  EXPECT_THAT(outline(graph), ElementsAre("Commutative f32 [0]"));
  EXPECT_THAT(evaluate(graph, {list(BF16, {256, 1}), scalar(BF16, 1)}), ElementsAre(258));
}

TEST(Reduce, ComplexNumbersAreSplitIntoParts) {
  const Tensor x(C64, {2});
  x.set(0, {encode_float(F32, 1), encode_float(F32, 2)});
  x.set(1, {encode_float(F32, 3), encode_float(F32, 4)});
  const Tensor start(C64, {});
  start.set(0, {0, encode_float(F32, 1)});
  const Graph added = checked(applying("add", "complex<f32>", "2x", "0", ""));
  EXPECT_THAT(outline(added), ElementsAre("Commutative f32 [0]", "Commutative f32 [0]"));
  EXPECT_EQ(describe(C64, Reference(added, {x, start}).result(0).at(0)), "(4, 7)");
  const Graph multiplied = checked(applying("multiply", "complex<f32>", "2x", "0", ""));
  EXPECT_THAT(outline(multiplied), ElementsAre("InSequence f32 [0]"));
  EXPECT_THAT(multiplied.reductions[0].body.inputs, ElementsAre(F32, F32, F32, F32));
  EXPECT_EQ(describe(C64, Reference(multiplied, {x, start}).result(0).at(0)), "(-10, -5)");
}

TEST(Reduce, RefusesWithTheCause) {
  EXPECT_THAT(error_of(applying("add", "f32", "2x", "1", "")),
              HasSubstr("test.mlir:2:8: stablehlo.reduce: the list of dimensions [1] names "
                        "dimension 1, but the rank is 1"));
  EXPECT_THAT(error_of(applying("add", "f32", "2x2x", "0, 0", "")), HasSubstr("dimension 0 twice"));
  EXPECT_THAT(error_of(applying("add", "f32", "2x3x", "0", "2x")),
              HasSubstr("has shape [3], but is declared as tensor<2xf32>"));
  EXPECT_THAT(error_of(applying("negate", "f32", "2x", "0", "")),
              HasSubstr("it applies stablehlo.negate, which is not an elementwise op of two"));
  EXPECT_THAT(error_of(with(applying("add", "f32", "2x", "0", ""), "<f32>", "<f64>")),
              HasSubstr("start value 0 must be one f32"));
  EXPECT_THAT(error_of(reducing("", "2x", ": 0", "i32")), HasSubstr("it needs one region"));
  EXPECT_THAT(error_of(reducing(region("i8", sum), "2x", ": 0", "i8")),
              HasSubstr("argument 0 of its body is tensor<i8>, but must be one i32"));
  EXPECT_THAT(error_of(reducing(region("i32", R"(
                %one = stablehlo.reshape %p : ($) -> T<1xi32>
                %same = stablehlo.reverse %one, dims = [0] : T<1xi32>
                %n = stablehlo.reshape %same : (T<1xi32>) -> $)"),
                                "2x", ": 0", "i32")),
              HasSubstr("its body must be elementwise, but stablehlo.reverse at test.mlir:5"));
  EXPECT_THAT(
      error_of(R"(
    func.func @main(%x: T<2xi32>, %z: T<i32>) -> T<?xi32> {
      %n = stablehlo.reduce(%x init: %z) applies stablehlo.add across dimensions = [0] : (T<2xi32>, T<i32>) -> T<i32>
      %shape = stablehlo.reshape %n : (T<i32>) -> T<1xi32>
      %r = stablehlo.dynamic_iota %shape, dim = 0 : (T<1xi32>) -> T<?xi32>
      return %r : T<?xi32>
    })"),
      HasSubstr("test.mlir:3:12: stablehlo.reduce: an extent cannot depend on a reduction"));
}

TEST(Reduce, RefusesTooManyEntangledAccumulators) {
  const auto each = [](const std::string& text, const char* separator = ", ") {
    return join(std::views::iota(0, 9), separator,
                [&](int i) { return with(with(text, "#", str(i)), "@", str((i + 1) % 9)); });
  };
  EXPECT_THAT(error_of(str("func.func @main(%x: T<2xi32>, %z: T<i32>) { %r:9 = stablehlo.reduce",
                           each("(%x init: %z)"), " across dimensions = [0] : (", each("T<2xi32>"),
                           ", ", each("T<i32>"), ") -> (", each("T<i32>"), ") reducer",
                           each("(%p#: T<i32>, %q#: T<i32>)", " "), " { stablehlo.return ",
                           each("%p@"), " : ", each("T<i32>"), " }\n return }")),
              HasSubstr("carries 9 real values together, and the limit is 8"));
}

/// 2^24, where an f32 sum loses a 1 that is added to it alone, and ones at the given indices.
double ones_that_survive(const Shape& shape, const std::string& axes, const Shape& ones) {
  const Tensor x(F32, shape);
  std::ranges::fill(x.bytes(), 0);
  x.set(0, {encode_float(F32, 0x1p24)});
  for (const int64_t index : ones) x.set(index, {encode_float(F32, 1)});
  const bool keeps_one = shape.size() > split(axes, ',').size();
  const std::string from = join(shape, "", [](int64_t) { return "?x"; });
  return evaluate(checked(applying("add", "f32", from, axes, keeps_one ? "?x" : "")),
                  {x, scalar(F32, 0)})[0] -
         0x1p24;
}

TEST(Reduce, ColumnsAreAddedInRunsAndThenPairwise) {
  EXPECT_EQ(ones_that_survive({64, 1}, "0", {14, 15}), 0);
  EXPECT_EQ(ones_that_survive({64, 1}, "0", {16, 17}), 2);
  EXPECT_EQ(ones_that_survive({64, 1}, "0", {16, 32}), 0);
  EXPECT_EQ(ones_that_survive({64, 1}, "0", {32, 48}), 2);
}

TEST(Reduce, RowsAreAddedInLanesAndSegments) {
  EXPECT_EQ(ones_that_survive({4}, "0", {1, 3}), 2);
  EXPECT_EQ(ones_that_survive({4}, "0", {2, 3}), 0);
  EXPECT_EQ(ones_that_survive({5}, "0", {3, 4}), 2);  // the rest joins the last lane
  EXPECT_EQ(ones_that_survive({1024}, "0", {32, 64}), 0);
  EXPECT_EQ(ones_that_survive({1024}, "0", {512, 544}), 2);
  EXPECT_EQ(ones_that_survive({16384}, "0", {1, 2}), 0);
  EXPECT_EQ(ones_that_survive({16384}, "0", {8193, 8194}), 2);
  // A segment holds two rows of 3000, and none spans a kept axis.
  EXPECT_EQ(ones_that_survive({3, 3000}, "0, 1", {5999, 6000}), 0);
  EXPECT_EQ(ones_that_survive({3, 3000}, "0, 1", {6000, 8999}), 2);
  EXPECT_EQ(ones_that_survive({2, 1, 4}, "0, 2", {4, 5}), 2);
  EXPECT_EQ(ones_that_survive({1, 2, 4}, "1, 2", {4, 5}), 0);
}

TEST(Reduce, TheReferenceVisitsEachElementOnce) {
  const Graph graph = checked(applying("add", "i32", "?x?x", "1", "?x"));
  Reference reference(graph, {counting(I32, {3, 100}), scalar(I32, 0)});
  for (int i = 0; i < 2; ++i) EXPECT_EQ(reference.element(graph.results[0], 0).real, 5050);
  EXPECT_EQ(reference.work(), 100);
}

/// The body makes %v and %k from the pairs (%a, %i) and (%b, %j).
std::string picking(const std::string& body, const std::string& index = "i32", int extent = 5) {
  return with(with(str(R"(
    func.func @main(%x: T<#xf32>) -> T<$> {
      %low = stablehlo.constant dense<0xFF800000> : T<f32>
      %zero = stablehlo.constant dense<0> : T<$>
      %iota = stablehlo.iota dim = 0 : T<#x$>
      %r:2 = stablehlo.reduce(%iota init: %zero), (%x init: %low) across dimensions = [0]
          : (T<#x$>, T<#xf32>, T<$>, T<f32>) -> (T<$>, T<f32>)
       reducer(%i: T<$>, %j: T<$>) (%a: T<f32>, %b: T<f32>) {)",
                       body, R"(
        %v = stablehlo.select %stays, %a, %b : T<i1>, T<f32>
        %k = stablehlo.select %stays, %i, %j : T<i1>, T<$>
        stablehlo.return %k, %v : T<$>, T<f32>
      }
      return %r#0 : T<$>
    })"),
                   "<#", str("<", extent)),
              "$", index);
}
constexpr const char* first_maximum = R"(
  %larger = stablehlo.compare GE, %a, %b : (T<f32>, T<f32>) -> T<i1>
  %nan = stablehlo.compare NE, %a, %a : (T<f32>, T<f32>) -> T<i1>
  %stays = stablehlo.or %larger, %nan : T<i1>)";

TEST(Selection, ArgmaxTakesTheFirstNanOrElseTheFirstMaximum) {
  const Graph graph = checked(picking(first_maximum));
  EXPECT_THAT(outline(graph), ElementsAre("Selection f32 [0]"));
  EXPECT_THAT(graph.reductions[0].body.inputs, ElementsAre(F32, I32, F32, I32));
  EXPECT_THAT(evaluate(graph, {list(F32, {1, 7, 3, 7, 2})}), ElementsAre(1));
  EXPECT_THAT(evaluate(graph, {list(F32, {1, inf, nan, nan, 9})}), ElementsAre(2));
}

TEST(Selection, ABodyMayTestItsElementAlone) {
  const Graph graph = checked(picking(with(first_maximum, "NE, %a, %a", "NE, %b, %b")));
  EXPECT_THAT(outline(graph), ElementsAre("Selection f32 [0]"));
  EXPECT_THAT(evaluate(graph, {list(F32, {1, nan, 3, 2, nan})}), ElementsAre(2));
}

TEST(Selection, WhatIsNotProvenRunsInSequence) {
  // A NaN wipes out the maximum so far, so the grouping matters.
  const Graph forgetful =
      checked(picking("%stays = stablehlo.compare GE, %a, %b : (T<f32>, T<f32>) -> T<i1>"));
  EXPECT_THAT(outline(forgetful), ElementsAre("InSequence i32 [0]"));
  EXPECT_THAT(evaluate(forgetful, {list(F32, {9, nan, 1, 2, 0})}), ElementsAre(3));
  EXPECT_THAT(outline(checked(picking(first_maximum, "i8", 128))),
              ElementsAre("Selection f32 [0]"));
  EXPECT_THAT(outline(checked(picking(first_maximum, "i8", 129))),
              ElementsAre("InSequence i8 [0]"));
  EXPECT_THAT(outline(checked(with(picking(first_maximum), "iota dim = 0", "constant dense<1>"))),
              ElementsAre("InSequence i32 [0]"));
}

}  // namespace
}  // namespace stride0::module_text
