// Other producers' ways to write a module, against written values.
#include "tests/support.h"

namespace stride0 {
namespace {

using enum Element;
using Results = std::vector<std::vector<double>>;

Results results_of(const std::string& text, const std::vector<Tensor>& arguments) {
  Results results;
  for (const Tensor& result : compile_text(text)->run(arguments))
    results.push_back(values_of(result));
  return results;
}

std::string refusal_of(const std::string& text, const std::vector<Tensor>& arguments = {}) {
  return refusal([&] { results_of(text, arguments); });
}

Tensor floats(const Shape& shape, const std::vector<long double>& values) {
  return tensor_of(F32, shape, values);
}

Tensor index(long double value) { return tensor_of(I64, {}, {value}); }

TEST(Tuples, AreTheirLeavesInSignaturesCallsAndRegions) {
  const std::string text = R"(
    !v = tensor<2xf32>
    !pair = tuple<!v, !v>
    !tree = tuple<!pair, tuple<>, tensor<i1>>
    func.func private @swap(%p: !pair) -> !pair {
      %a = stablehlo.get_tuple_element %p[0] : (!pair) -> !v
      %b = "mhlo.get_tuple_element"(%p) {index = 1 : i32} : (!pair) -> !v
      %r = stablehlo.tuple %b, %a : !pair
      return %r : !pair
    }
    func.func @main(%t: !tree, %x: !v) -> (tuple<tuple<>, !pair>, !v) {
      %p = stablehlo.get_tuple_element %t[0] : (!tree) -> !pair
      %swaps = stablehlo.get_tuple_element %t[2] : (!tree) -> tensor<i1>
      %q = "stablehlo.if"(%swaps) ({
        %swapped = func.call @swap(%p) : (!pair) -> !pair
        stablehlo.return %swapped : !pair
      }, {
        stablehlo.return %p : !pair
      }) : (tensor<i1>) -> !pair
      %sum = "mhlo.fusion"(%q, %x) ({
      ^bb0(%inner: !pair, %y: !v):
        %first = mhlo.get_tuple_element %inner[0] : (!pair) -> !v
        %r = mhlo.add %first, %y : !v
        mhlo.return %r : !v
      }) {fusion_kind = #mhlo<fusion_kind kLoop>} : (!pair, !v) -> !v
      %none = stablehlo.tuple : tuple<>
      %r = "stablehlo.tuple"(%none, %q) : (tuple<>, !pair) -> tuple<tuple<>, !pair>
      return %r, %sum : tuple<tuple<>, !pair>, !v
    })";
  EXPECT_EQ(results_of(text, {floats({2}, {1, 2}), floats({2}, {3, 4}), tensor_of(I1, {}, {1}),
                              floats({2}, {10, 20})}),
            (Results{{3, 4}, {1, 2}, {13, 24}}));
}

TEST(Tuples, HoldTheResultsOfAnOldReduce) {
  EXPECT_EQ(results_of(R"(
    !s = tensor<f32>
    func.func @main(%x: tensor<3xf32>, %start: !s) -> tuple<!s, !s> {
      %r = "mhlo.reduce"(%x, %x, %start, %start) ({
      ^bb0(%a: !s, %b: !s, %c: !s, %d: !s):
        %sum = mhlo.add %a, %c : !s
        %most = mhlo.maximum %b, %d : !s
        %both = mhlo.tuple %sum, %most : tuple<!s, !s>
        mhlo.return %both : tuple<!s, !s>
      }) {dimensions = dense<0> : tensor<1xi64>}
          : (tensor<3xf32>, tensor<3xf32>, !s, !s) -> tuple<!s, !s>
      return %r : tuple<!s, !s>
    })",
                       {floats({3}, {1, 5, 2}), floats({}, {0})}),
            (Results{{8}, {5}}));
}

TEST(Tuples, AreRefusedWhenMalformed) {
  const auto with = [](const std::string& op) {
    return refusal_of(str("!v = tensor<2xf32>\nfunc.func @main(%t: tuple<!v>, %x: !v) {\n%r = ", op,
                          "\nreturn\n}"));
  };
  EXPECT_THAT(with("mhlo.get_tuple_element %t[1] : (tuple<!v>) -> !v"),
              HasSubstr("test.mlir:3:6: mhlo.get_tuple_element: there is no element 1 in a tuple"));
  EXPECT_THAT(with("mhlo.get_tuple_element %x[0] : (!v) -> !v"), HasSubstr("one operand, a tuple"));
  EXPECT_THAT(with("mhlo.tuple %x : !v"), HasSubstr("expected one tuple type"));
  EXPECT_THAT(with("\"mhlo.tuple\"(%x) : (!v) -> tuple<!v, !v>"),
              HasSubstr("it gives 1 result, but declares 2"));
  EXPECT_THAT(with("mhlo.convert %x : (!v) -> tuple<!v>"), HasSubstr("and not a tuple"));
  std::string doubling = "!t0 = tuple<>\n";
  for (int i = 1; i <= 20; ++i)
    doubling += str("!t", i, " = tuple<!t", i - 1, ", !t", i - 1, ">\n");
  EXPECT_THAT(refusal_of(doubling + "func.func @main(%t: !t20) { return }"),
              HasSubstr("a tuple has over 200000 parts"));
}

std::string batch_norm(const std::string& kind, const std::vector<std::string>& operands,
                       const std::vector<std::string>& results) {
  const auto types = [](const std::vector<std::string>& list) {
    return join(list, ", ", [](const std::string& type) { return "tensor<" + type + ">"; });
  };
  std::vector<std::string> names;
  std::vector<std::string> parameters;
  for (const std::string& type : operands) {
    names.push_back(str("%a", names.size()));
    parameters.push_back(str(names.back(), ": tensor<", type, ">"));
  }
  return str("func.func @main(", join(parameters), ") -> (", types(results),
             ") {\n%r:", results.size(), " = \"stablehlo.batch_norm_", kind, "\"(", join(names),
             ") {epsilon = 3.0 : f32, feature_index = 0 : i64} : (", types(operands), ") -> (",
             types(results), ")\nreturn %r#0", results.size() > 1 ? ", %r#1, %r#2" : "", " : ",
             types(results), "\n}");
}

TEST(BatchNorm, InfersTrainsAndDifferentiates) {
  const std::string x = "?x?xf32";
  const std::string v = "?xf32";
  const Tensor batch = floats({2, 2}, {1, 3, 10, 12});
  const Tensor scale = floats({2}, {2, 4});
  const Tensor offset = floats({2}, {100, 200});
  const Tensor mean = floats({2}, {1, 6});
  const Tensor variance = floats({2}, {1, 13});
  const std::string inference = batch_norm("inference", {x, v, v, v, v}, {x});
  EXPECT_EQ(results_of(inference, {batch, scale, offset, mean, variance}),
            (Results{{100, 102, 204, 206}}));
  EXPECT_THAT(refusal_of(inference, {batch, scale, offset, floats({1}, {0}), variance}),
              HasSubstr("operand 3 has 1 entries, but there are 2 features"));
  EXPECT_EQ(results_of(batch_norm("training", {x, v, v}, {x, v, v}), {batch, scale, offset}),
            (Results{{99, 101, 198, 202}, {2, 11}, {1, 1}}));
  EXPECT_EQ(results_of(batch_norm("grad", {x, v, v, v, x}, {x, v, v}),
                       {batch, scale, mean, variance, floats({2, 2}, {1, 3, 2, 0})}),
            (Results{{-1, -0.5, 0, -2.5}, {3, 2}, {4, 2}}));
}

TEST(BatchNorm, SumsHalvesInSinglePrecision) {
  const Tensor one = tensor_of(F16, {1}, {1});
  const Results results = results_of(
      batch_norm("training", {"1x2xf16", "1xf16", "1xf16"}, {"1x2xf16", "1xf16", "1xf16"}),
      {tensor_of(F16, {1, 2}, {60000, 60000}), one, one});
  EXPECT_EQ(results, (Results{{1, 1}, {60000}, {0}}));
}

TEST(TensorDialect, PadsWithAValueOrByPosition) {
  const std::string text = R"(
    func.func @main(%x: tensor<?x2xi64>, %low: index) -> (tensor<?x3xi64>, tensor<?x3xi64>) {
      %plain = tensor.pad %x low[%low, 0] high[0, 1] {
      ^bb0(%i: index, %j: index):
        %seven = arith.constant 7 : i64
        tensor.yield %seven : i64
      } : tensor<?x2xi64> to tensor<?x3xi64>
      %rows = tensor.pad %x low[%low, 1] high[0, 0] {
      ^bb0(%i: index, %j: index):
        %row = arith.index_cast %i : index to i64
        tensor.yield %row : i64
      } : tensor<?x2xi64> to tensor<?x3xi64>
      return %plain, %rows : tensor<?x3xi64>, tensor<?x3xi64>
    })";
  const Tensor x = tensor_of(I64, {2, 2}, {10, 20, 30, 40});
  EXPECT_EQ(results_of(text, {x, index(1)}),
            (Results{{7, 7, 7, 10, 20, 7, 30, 40, 7}, {0, 0, 0, 1, 10, 20, 2, 30, 40}}));
  EXPECT_EQ(results_of(text, {x, index(-1)}), (Results{{30, 40, 7}, {0, 30, 40}}));
}

TEST(TensorDialect, InsertsASliceWithStridesAndDroppedAxes) {
  const auto executable = compile_text(R"(
    func.func @main(%into: tensor<2x5xf32>, %row: tensor<?xf32>, %at: index, %size: index,
                    %step: index) -> tensor<2x5xf32> {
      %r = tensor.insert_slice %row into %into[1, %at] [1, %size] [1, %step]
          : tensor<?xf32> into tensor<2x5xf32>
      return %r : tensor<2x5xf32>
    })");
  const auto with = [&](const std::vector<long double>& row, int at, int size, int step) {
    return values_of(
        executable->run({floats({2, 5}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}),
                         floats({std::ssize(row)}, row), index(at), index(size), index(step)})[0]);
  };
  EXPECT_THAT(with({-1, -2}, 1, 2, 3), ElementsAre(0, 1, 2, 3, 4, 5, -1, 7, 8, -2));
  EXPECT_THAT(with({-1, -2}, 0, 2, 1), ElementsAre(0, 1, 2, 3, 4, -1, -2, 7, 8, 9));
  EXPECT_THAT(with({}, 5, 0, 2), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9));
  EXPECT_THAT(refusal([&] { with({-1, -2}, 2, 2, 3); }),
              HasSubstr("a stretch of 4 from 2 on does not fit dimension 1, whose extent is 5"));
  EXPECT_THAT(refusal([&] { with({-1}, -1, 1, 1); }), HasSubstr("does not fit dimension 1"));
  EXPECT_THAT(refusal([&] { with({-1}, 0, 2, 1); }), HasSubstr("[1] and [2] must be equal"));
  EXPECT_THAT(refusal([&] { with({-1, -2}, 0, 2, 0); }), HasSubstr("the stride 0 is not positive"));
}

TEST(TensorDialect, GeneratesAndInsertsElementsAlsoInShapes) {
  const std::string text = R"(
    func.func @main(%n: index, %value: f32) -> tensor<?x?xf32> {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %table = tensor.generate %n {
      ^bb0(%i: index, %j: index):
        %difference = arith.subi %i, %j : index
        %integer = arith.index_cast %difference : index to i32
        %float = arith.sitofp %integer : i32 to f32
        tensor.yield %float : f32
      } : tensor<?x2xf32>
      %changed = tensor.insert %value into %table[%one, %zero] : tensor<?x2xf32>
      %twos = arith.constant dense<2> : tensor<2xindex>
      %shape = tensor.insert %n into %twos[%one] : tensor<2xindex>
      %r = tensor.reshape %changed(%shape) : (tensor<?x2xf32>, tensor<2xindex>) -> tensor<?x?xf32>
      return %r : tensor<?x?xf32>
    })";
  const Tensor result = compile_text(text)->run({index(3), floats({}, {9})})[0];
  EXPECT_THAT(result.shape(), ElementsAre(2, 3));
  EXPECT_THAT(values_of(result), ElementsAre(0, -1, 9, 0, 2, 1));
  EXPECT_THAT(refusal_of(text, {index(1), floats({}, {9})}), HasSubstr("does not fit dimension 0"));
}

TEST(Spellings, BooleansInHexadecimalTakeABitOrAByte) {
  for (const char* const digits : {"01000001010000000001", "1902"})
    EXPECT_EQ(results_of(str(R"(func.func @main() -> tensor<2x5xi1> {
        %r = stablehlo.constant dense<"0x)",
                             digits, R"("> : tensor<2x5xi1>
        return %r : tensor<2x5xi1>
      })"),
                         {}),
              (Results{{1, 0, 0, 1, 1, 0, 0, 0, 0, 1}}));
  EXPECT_THAT(refusal_of(R"(func.func @main() {
%r = arith.constant dense<"0x010001"> : tensor<3xi1> oops
})"),
              HasSubstr("test.mlir:2:54: custom op 'oops' is unknown"));
}

TEST(Spellings, MeshesCompositesAndComplexNumbers) {
  EXPECT_EQ(results_of(R"(
    !z = tensor<?xcomplex<f64>>
    func.func private @real(%z: !z) -> tensor<?xf64> {
      %r = stablehlo.real %z : (!z) -> tensor<?xf64>
      return %r : tensor<?xf64>
    }
    func.func @main(%x: tensor<?xf64>) -> tensor<?xf64> {
      %y = sdy.reshard %x <mesh<["a"=2, "b"=1], device_ids=[1, 0]>, [{"a", ?}]> : tensor<?xf64>
      %z = stablehlo.complex %y, %y : !z
      %c = "chlo.constant_like"(%z) {value = #complex.number<:f64 0.5, -2.0> : complex<f64>}
          : (!z) -> !z
      %product = stablehlo.multiply %z, %c : !z
      %r = stablehlo.composite "my.real" %product ({
      ^bb0(%ignored: tensor<f32>):
        "my.op"() : () -> ()
        stablehlo.return %ignored : tensor<f32>
      }) {decomposition = @real} : (!z) -> tensor<?xf64>
      return %r : tensor<?xf64>
    })",
                       {tensor_of(F64, {2}, {2, 4})}),
            (Results{{5, 10}}));
}

TEST(Spellings, ABoundedDimensionIsDynamic) {
  const auto executable = compile_text(R"(
    !rows = tensor<?x2xf32, #stablehlo.bounds<5, ?>>
    !columns = tensor<2x?xf32, #mhlo.type_extensions<bounds = [?, 5]>>
    func.func @main(%x: tensor<3x2xf32>, %size: tensor<i32>) -> !columns {
      %rows = stablehlo.set_dimension_size %x, %size, dim = 0
          : (tensor<3x2xf32>, tensor<i32>) -> !rows
      %r = stablehlo.reshape %rows
          : (tensor<?x2xf32, #stablehlo.type_extensions<bounds = [5, ?]>>) -> !columns
      return %r : !columns
    })");
  const auto with = [&](int size) {
    return executable->run(
        {floats({3, 2}, {1, 2, 3, 4, 5, 6}), tensor_of(I32, {}, {1.0L * size})})[0];
  };
  EXPECT_THAT(values_of(with(2)), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(with(4).shape(), ElementsAre(2, 4));
  EXPECT_THAT(with(0).shape(), ElementsAre(2, 0));
  EXPECT_THAT(refusal([&] { with(-1); }), HasSubstr("with the extent -1"));
}

TEST(RepeatedOps, AreBuiltOnceUnlessTheirBodiesOrAttributesDiffer) {
  const auto module = [](const std::string& last) {
    return str(R"(
      !m = tensor<2x2xf32>
      !v = tensor<2xf32>
      func.func @main(%x: !m, %start: tensor<f32>) -> (!v, !v) {
        %a = stablehlo.reduce(%x init: %start) applies stablehlo.add across dimensions = [0]
            : (!m, tensor<f32>) -> !v
        %b = stablehlo.reduce(%x init: %start) applies )",
               last, " : (!m, tensor<f32>) -> !v\nreturn %a, %b : !v, !v\n}");
  };
  const Graph graph = import_text(module("stablehlo.add across dimensions = [0]"));
  EXPECT_EQ(std::ranges::count(graph.nodes, NodeKind::Reduce, &Node::kind), 1);
  const std::vector<Tensor> arguments = {floats({2, 2}, {1, 2, 3, 4}), floats({}, {0})};
  EXPECT_EQ(results_of(module("stablehlo.add across dimensions = [1]"), arguments),
            (Results{{4, 6}, {3, 7}}));
  EXPECT_EQ(results_of(module("stablehlo.maximum across dimensions = [0]"), arguments),
            (Results{{4, 6}, {3, 4}}));
}

}  // namespace
}  // namespace stride0
