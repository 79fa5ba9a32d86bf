// Reductions from text to graph: their syntax, how they are classified, what is refused, and what
// the reference evaluator makes of them.
#include <numeric>

#include "graph/reference.h"
#include "program/shapes.h"
#include "tests/support.h"

namespace stride0 {
namespace {

using enum Element;
using ::testing::IsEmpty;
using Numbers = std::vector<long double>;
constexpr long double nan = NAN;
constexpr long double inf = INFINITY;

/// Replaces each `from`.
std::string with(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

/// Imports, and makes the checks that need no call. `T<` is short for `tensor<`.
Graph checked(const std::string& text) {
  Graph graph = import_text(with(text, "T<", "tensor<"));
  Program program;
  Assembler assembler(program);
  const Shapes shapes(graph, assembler);
  return graph;
}

std::string error_of(const std::string& text) {
  return refusal([&] { checked(text); });
}

/// Each reduction and branch, such as "Commutative f32 [1]".
std::vector<std::string> outline(const Graph& graph) {
  constexpr const char* orders[] = {"InSequence", "Commutative", "Selection"};
  std::vector<std::string> lines;
  for (const Node& node : graph.nodes) {
    if (node.kind == NodeKind::Choose) lines.emplace_back("Choose");
    if (node.reduction >= 0 && node.axis == 0)
      lines.push_back(str(node.kind == NodeKind::Scan ? "Scan " : "",
                          orders[graph.reductions[node.reduction].order], " ",
                          name_of(node.element), " [", join(node.axes), "]"));
  }
  return lines;
}

std::vector<double> evaluate(const Graph& graph, const std::vector<Tensor>& arguments,
                             int result = 0) {
  return values_of(Reference(graph, arguments).result(result));
}

Tensor list(Element element, const Numbers& values) {
  return tensor_of(element, {std::ssize(values)}, values);
}
Tensor scalar(Element element, long double value) { return tensor_of(element, {}, {value}); }

Tensor counting(Element element, const Shape& shape) {
  Numbers values(Tensor(element, shape).count());
  std::iota(values.begin(), values.end(), 1);
  return tensor_of(element, shape, values);
}

std::string applying(const std::string& op, const std::string& type, const std::string& from,
                     const std::string& axes, const std::string& to) {
  return one_op(str("stablehlo.reduce(%a0 init: %a1) applies stablehlo.", op,
                    " across dimensions = [", axes, "]"),
                {from + type, type}, to + type);
}

/// A region from %p and %q to %n.
std::string region(const std::string& type, const std::string& ops) {
  return with(str("({ ^bb0(%p: $, %q: $):\n", ops, "\nstablehlo.return %n : $ })"), "$",
              str("T<", type, ">"));
}
constexpr const char* sum = "%n = stablehlo.add %p, %q : $";
constexpr const char* digits = R"(%ten = stablehlo.constant dense<10> : $
  %shifted = stablehlo.multiply %p, %ten : $
  %n = stablehlo.add %shifted, %q : $)";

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
              HasSubstr("its body must be elementwise, but stablehlo.reshape at test.mlir:4"));
  EXPECT_THAT(error_of(R"(
    func.func @main(%x: T<2xi32>, %z: T<i32>) -> T<?xi32> {
      %n = stablehlo.reduce(%x init: %z) applies stablehlo.add across dimensions = [0] : (T<2xi32>, T<i32>) -> T<i32>
      %shape = stablehlo.reshape %n : (T<i32>) -> T<1xi32>
      %r = stablehlo.dynamic_iota %shape, dim = 0 : (T<1xi32>) -> T<?xi32>
      return %r : T<?xi32>
    })"),
              HasSubstr("test.mlir:3:12: stablehlo.reduce: an extent, index or branch cannot "
                        "depend on a reduction"));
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

std::string windowing(const std::string& type, const std::string& body, const std::string& from,
                      const std::string& attributes, const std::string& to) {
  return one_op(
      str(R"("stablehlo.reduce_window"(%a0, %a1) )", region(type, body), " {", attributes, "}"),
      {from + type, type}, to + type);
}

TEST(Windows, TheSpecificationsExample) {
  const Graph graph = checked(windowing("i64", sum, "3x2x", R"(
    window_dimensions = array<i64: 2, 1>, window_strides = array<i64: 4, 1>,
    base_dilations = array<i64: 2, 1>, window_dilations = array<i64: 3, 1>,
    padding = dense<[[2, 1], [0, 0]]> : T<2x2xi64>)",
                                        "2x2x"));
  EXPECT_THAT(outline(graph), ElementsAre("Commutative i64 [0]"));
  EXPECT_THAT(evaluate(graph, {counting(I64, {3, 2}), scalar(I64, 0)}), ElementsAre(0, 0, 3, 4));
}

TEST(Windows, PaddingIsTheIdentityOrElseTheStartValue) {
  const std::string window = "window_dimensions = array<i64: 2>, padding = dense<1> : T<1x2xi64>";
  const std::vector arguments = {counting(I32, {2}), scalar(I32, 7)};
  EXPECT_THAT(evaluate(checked(windowing("i32", sum, "2x", window, "3x")), arguments),
              ElementsAre(8, 10, 9));
  EXPECT_THAT(evaluate(checked(windowing("i32", digits, "2x", window, "3x")), arguments),
              ElementsAre(771, 712, 727));
}

TEST(Windows, OnlyALongWindowOnTheLastAxisGoesLast) {
  const auto axes = [](const std::string& shape, const std::string& sizes) {
    return outline(checked(
        windowing("f32", sum, shape, str("window_dimensions = array<i64: ", sizes, ">"), "?x?x")));
  };
  EXPECT_THAT(axes("?x?x", "3, 3"), ElementsAre("Commutative f32 [0, 1]"));
  EXPECT_THAT(axes("?x?x", "1, 32"), ElementsAre("Commutative f32 [2]"));
  EXPECT_THAT(axes("?x3x", "3, 3"), ElementsAre("Commutative f32 [2, 3]"));
  EXPECT_THAT(axes("?x?x", "1, 1"), IsEmpty());
}

TEST(Windows, RefusesWithTheCause) {
  const auto error = [](const std::string& attributes, const std::string& to = "?x") {
    return error_of(windowing("f32", sum, "4x", "window_dimensions = " + attributes, to));
  };
  EXPECT_THAT(error("array<i64: 2, 2>"),
              HasSubstr("'window_dimensions' must have 1 value, but has 2"));
  EXPECT_THAT(error("array<i64: 0>"), HasSubstr("size in dimension 0 is 0, but must be positive"));
  EXPECT_THAT(error("array<i64: 2>, window_strides = array<i64: 0>"),
              HasSubstr("stride in dimension 0 is 0"));
  EXPECT_THAT(error("array<i64: 2>, base_dilations = array<i64: 0>"),
              HasSubstr("the base dilation 0 must be positive"));
  EXPECT_THAT(error("array<i64: 2>, padding = dense<1> : T<2xi64>"), HasSubstr("a pair of values"));
  // No window fits, although its reach wraps around to 1.
  EXPECT_EQ(error("array<i64: 5>, window_dilations = array<i64: 4611686018427387904>", "0x"),
            "accepted");
}

std::string running(const std::string& type, const std::string& body, const std::string& padding) {
  return windowing(
      type, body, "4x",
      str("window_dimensions = array<i64: 4>, padding = dense<[[", padding, "]]> : T<1x2xi64>"),
      "4x");
}

TEST(Scan, RunningSumsInBothDirections) {
  const std::vector arguments = {counting(F16, {4}), scalar(F16, 100)};
  const Graph forward = checked(running("f16", sum, "3, 0"));
  const Graph backward = checked(running("f16", sum, "0, 3"));
  EXPECT_THAT(outline(forward), ElementsAre("Scan Commutative f32 [0]"));
  EXPECT_THAT(outline(backward), ElementsAre("Scan Commutative f32 [0]"));
  EXPECT_THAT(evaluate(forward, arguments), ElementsAre(101, 103, 106, 110));
  EXPECT_THAT(evaluate(backward, arguments), ElementsAre(110, 109, 107, 104));
}

TEST(Scan, AnotherBodyOnlyWhereThePaddingChangesNothing) {
  const auto from = [](int start, const std::string& body, const std::string& padding) {
    return checked(
        with(with(running("i32", body, padding), "(%a0, %a1)", "(%a0, %start)"),
             "  %r =", str("%start = stablehlo.constant dense<", start, "> : T<i32>\n%r =")));
  };
  const std::vector arguments = {list(I32, {1, 0, 3, 4}), scalar(I32, 0)};
  EXPECT_THAT(outline(from(0, digits, "3, 0")), ElementsAre("Scan InSequence i32 [0]"));
  EXPECT_THAT(evaluate(from(0, digits, "3, 0"), arguments), ElementsAre(1, 10, 103, 1034));
  EXPECT_THAT(evaluate(from(7, digits, "3, 0"), arguments),
              ElementsAre(77771, 77710, 77103, 71034));
  EXPECT_THAT(evaluate(from(0, digits, "0, 3"), arguments), ElementsAre(1034, 340, 3400, 4000));

  const Graph first_nonzero = from(0, R"(%set = stablehlo.convert %p : ($) -> T<i1>
                                         %n = stablehlo.select %set, %p, %q : T<i1>, $)",
                                   "0, 3");
  EXPECT_THAT(outline(first_nonzero), ElementsAre("Scan InSequence i32 [0]"));
  EXPECT_THAT(evaluate(first_nonzero, arguments), ElementsAre(1, 3, 3, 4));
}

/// With a window of %n, and %n - 1 of padding before it.
std::string dynamic_window(const std::string& size) {
  return str(R"(
    func.func private @sum(%p: T<i64>, %q: T<i64>) -> T<i64> {
      %n = stablehlo.add %p, %q : T<i64>
      return %n : T<i64>
    }
    func.func @main(%x: T<?xi64>, %given: T<i32>) -> T<?xi64> {
      %start = stablehlo.constant dense<0> : T<i64>
      %zero = stablehlo.constant dense<0> : T<1x1xi32>
      %one = stablehlo.constant dense<1> : T<1xi32>
      %n = )",
             size, R"(
      %size = stablehlo.reshape %n : (T<i32>) -> T<1xi32>
      %less = stablehlo.subtract %size, %one : T<1xi32>
      %low = stablehlo.reshape %less : (T<1xi32>) -> T<1x1xi32>
      %padding = stablehlo.concatenate %low, %zero, dim = 1 : (T<1x1xi32>, T<1x1xi32>) -> T<1x2xi32>
      %r = stablehlo.custom_call @stablehlo.dynamic_reduce_window(%x, %start, %size, %one, %one, %one, %padding)
          {called_computations = [@sum]}
          : (T<?xi64>, T<i64>, T<1xi32>, T<1xi32>, T<1xi32>, T<1xi32>, T<1x2xi32>) -> T<?xi64>
      return %r : T<?xi64>
    })");
}

TEST(Scan, ADynamicWindowThatIsProvenToSpanItsAxisTakesLinearTime) {
  const Graph graph =
      checked(dynamic_window("stablehlo.get_dimension_size %x, dim = 0 : (T<?xi64>) -> T<i32>"));
  EXPECT_THAT(outline(graph), ElementsAre("Scan Commutative i64 [0]"));
  Reference reference(graph, {counting(I64, {1000}), scalar(I32, 0)});
  EXPECT_EQ(values_of(reference.result(0)).back(), 500500);
  EXPECT_EQ(reference.work(), 1000);
}

TEST(Scan, AnyOtherDynamicWindowIsChosenAtTheCall) {
  const Graph graph = checked(dynamic_window("stablehlo.abs %given : T<i32>"));
  EXPECT_THAT(outline(graph),
              ElementsAre("Scan Commutative i64 [0]", "Commutative i64 [1]", "Choose"));
  EXPECT_THAT(evaluate(graph, {counting(I64, {4}), scalar(I32, 4)}), ElementsAre(1, 3, 6, 10));
  EXPECT_THAT(evaluate(graph, {counting(I64, {4}), scalar(I32, 2)}), ElementsAre(1, 3, 5, 7));
}

std::string dotting(const std::string& items, const std::string& lhs, const std::string& rhs,
                    const std::string& result) {
  return one_op("stablehlo.dot_general %a0, %a1, " + items, {lhs, rhs}, result);
}

TEST(Dot, BatchedInPrintedAndGenericForm) {
  for (const char* const op :
       {"stablehlo.dot_general %a0, %a1, batching_dims = [0] x [1], contracting_dims = [2] x [0], "
        "precision = [DEFAULT, HIGHEST]",
        R"("mhlo.dot_general"(%a0, %a1) {dot_dimension_numbers = #mhlo.dot<
           lhs_batching_dimensions = [0], rhs_batching_dimensions = [1],
           lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [0]>,
           precision_config = [#mhlo<precision DEFAULT>, #mhlo<precision HIGH>]})"}) {
    const Graph graph = checked(one_op(op, {"2x1x2xi8", "2x2x2xi8"}, "2x1x2xi32"));
    EXPECT_THAT(
        evaluate(graph, {tensor_of(I8, {2, 1, 2}, {100, 100, 1, -1}), counting(I8, {2, 2, 2})}),
        ElementsAre(600, 800, -4, -4));
  }
}

TEST(Dot, TheDomainEndsWithADenseAxis) {
  const auto axes = [](const std::string& dims, const std::string& rhs, const std::string& result) {
    return outline(checked(dotting("contracting_dims = " + dims, "?x?xbf16", rhs, result)));
  };
  EXPECT_THAT(axes("[1] x [0]", "?x?xbf16", "?x?xbf16"), ElementsAre("Commutative f32 [1]"));
  EXPECT_THAT(axes("[1] x [1]", "?x?xbf16", "?x?xbf16"), ElementsAre("Commutative f32 [2]"));
  EXPECT_THAT(axes("[0] x [0]", "?xbf16", "?xbf16"), ElementsAre("Commutative f32 [0]"));
  EXPECT_THAT(axes("[1] x [0]", "?xbf16", "?xbf16"), ElementsAre("Commutative f32 [1]"));
  EXPECT_THAT(axes("[] x []", "?xbf16", "?x?x?xbf16"), IsEmpty());
}

TEST(Dot, OnlyATrueMatrixProductGetsANote) {
  const auto notes = [](const std::string& lhs, const std::string& rhs, const std::string& result) {
    return checked(one_op("stablehlo.dot %a0, %a1", {lhs, rhs}, result)).notes;
  };
  EXPECT_THAT(notes("?x5xf32", "5x5xf32", "?x5xf32"),
              ElementsAre(HasSubstr("test.mlir:2:8: stablehlo.dot: this matrix product")));
  EXPECT_THAT(notes("?x4xf32", "4x?xf32", "?x?xf32"), IsEmpty());
  EXPECT_THAT(notes("?x?xf32", "?x4xf32", "?x4xf32"), IsEmpty());
  EXPECT_THAT(notes("?x?xf32", "?xf32", "?xf32"), IsEmpty());
}

TEST(Dot, AnAlgorithmOfOneProductRoundsItsOperands) {
  const auto product = [](int operations) {
    return evaluate(checked(dotting(str(R"(contracting_dims = [0] x [0], algorithm = <
        lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32,
        lhs_component_count = 1, rhs_component_count = 1, allow_imprecise_accumulation = false,
        num_primitive_operations = )",
                                        operations, ">"),
                                    "1xf32", "1xf32", "f32")),
                    {list(F32, {257}), list(F32, {3})});
  };
  EXPECT_THAT(product(1), ElementsAre(768));
  EXPECT_THAT(product(3), ElementsAre(771));
}

TEST(Dot, RefusesWithTheCause) {
  const auto error = [](const std::string& items) {
    return error_of(dotting(items, "2x3xf32", "2xf32", "?xf32"));
  };
  EXPECT_THAT(error("contracting_dims = [1] x [0]"),
              HasSubstr("contracting dimension 1 of lhs is 3, but dimension 0 of rhs is 2"));
  EXPECT_THAT(error("contracting_dims = [0, 1] x [0]"),
              HasSubstr("lhs has 2 contracting dimensions, but rhs has 1"));
  EXPECT_THAT(error("batching_dims = [0] x [0], contracting_dims = [0] x [0]"),
              HasSubstr("of lhs [0, 0] names dimension 0 twice"));
  EXPECT_THAT(error("contracted_dims = [0] x [0]"),
              HasSubstr("has no attribute 'contracted_dims'"));
  EXPECT_THAT(error("contracting_dims = [0] x [0], precision = [PACKED_NIBBLE, DEFAULT]"),
              HasSubstr("the precision 'PACKED_NIBBLE' is not one of"));
}

TEST(Linalg, OutputsHoldTheStartValues) {
  const Graph graph = checked(R"(
    func.func @main(%x: T<2x3xf32>, %y: T<3x2xf32>, %row: T<3xf32>, %square: T<2x2xf32>)
        -> (T<3xf32>, T<2x2xf32>) {
      %sum = linalg.reduce { arith.addf } ins(%x : T<2x3xf32>) outs(%row : T<3xf32>) dimensions = [0]
      %product = linalg.matmul ins(%x, %y : T<2x3xf32>, T<3x2xf32>) outs(%square : T<2x2xf32>) -> T<2x2xf32>
      return %sum, %product : T<3xf32>, T<2x2xf32>
    })");
  EXPECT_THAT(outline(graph), ElementsAre("Commutative f32 [0]", "Commutative f32 [1]"));
  const std::vector arguments = {counting(F32, {2, 3}), counting(F32, {3, 2}),
                                 list(F32, {100, 200, 300}), counting(F32, {2, 2})};
  EXPECT_THAT(evaluate(graph, arguments, 0), ElementsAre(105, 207, 309));
  EXPECT_THAT(evaluate(graph, arguments, 1), ElementsAre(23, 30, 52, 68));
}

TEST(Linalg, ArgmaxByIndex) {
  const Graph graph = checked(R"(
    func.func @main(%x: T<?x?xi32>, %low: T<?xi32>) -> T<?xi32> {
      %r:2 = linalg.generic {iterator_types = ["parallel", "reduction"], indexing_maps =
          [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>]}
          ins(%x : T<?x?xi32>) outs(%low, %low : T<?xi32>, T<?xi32>) {
      ^bb0(%value: i32, %where: i32, %best: i32):
        %j = linalg.index 1 : index
        %here = arith.index_cast %j : index to i32
        %top = arith.maxsi %value, %best : i32
        %better = arith.cmpi sgt, %value, %best : i32
        %place = arith.select %better, %here, %where : i32
        linalg.yield %place, %top : i32, i32
      } -> (T<?xi32>, T<?xi32>)
      return %r#0 : T<?xi32>
    })");
  EXPECT_THAT(outline(graph), ElementsAre("Selection i32 [1]"));
  EXPECT_THAT(evaluate(graph, {tensor_of(I32, {2, 3}, {1, 5, 5, -9, -8, -7}), list(I32, {-1, -1})}),
              ElementsAre(1, -1));
}

TEST(Linalg, AConvolutionIsRefused) {
  EXPECT_THAT(error_of(R"(
    func.func @main(%x: T<4xf32>, %k: T<2xf32>, %out: T<3xf32>) -> T<3xf32> {
      %r = linalg.conv_1d ins(%x, %k : T<4xf32>, T<2xf32>) outs(%out : T<3xf32>) -> T<3xf32>
      return %r : T<3xf32>
    })"),
              HasSubstr("linalg.conv_1d: an indexing map computes an index"));
}

}  // namespace
}  // namespace stride0
