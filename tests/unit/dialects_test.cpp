// Runs every supported op of the shape and complex dialects, and scf.if, against written values.
#include "tests/support.h"

namespace stride0 {
namespace {

using enum Element;
using ::testing::DoubleNear;
using ::testing::Pointwise;
using Results = std::vector<std::vector<double>>;

Results run(Executable& executable, const std::vector<Tensor>& arguments) {
  Results results;
  for (const Tensor& result : executable.run(arguments)) results.push_back(values_of(result));
  return results;
}

Tensor list(Element element, const std::vector<long double>& values) {
  return tensor_of(element, {std::ssize(values)}, values);
}

Tensor scalar(Element element, long double value) { return tensor_of(element, {}, {value}); }

/// A function of two unranked tensors %a and %b, whose shapes are %sa and %sb. It returns %r.
class OnShapes {
 public:
  OnShapes(const std::string& body, const std::string& result_type)
      : executable_(compile_text(str("!extents = tensor<?xindex>\n",
                                     "func.func @main(%a: tensor<*xf32>, %b: tensor<*xf32>) -> ",
                                     result_type, R"( {
        %sa = shape.shape_of %a : tensor<*xf32> -> !extents
        %sb = shape.shape_of %b : tensor<*xf32> -> !extents
        %one = arith.constant 1 : index
        )",
                                     body, "\nreturn %r : ", result_type, "\n}"))) {}

  std::vector<double> operator()(const Shape& a, const Shape& b = {}) const {
    return run(*executable_, {Tensor(F32, a), Tensor(F32, b)}).at(0);
  }
  [[nodiscard]] std::string refusal_of(const Shape& a, const Shape& b = {}) const {
    return refusal([&] { (*this)(a, b); });
  }

 private:
  std::unique_ptr<Executable> executable_;
};

/// Gives the rank of %a, assuming the witness %w that `body` defines.
OnShapes assuming(const std::string& body) {
  return {body + R"(
      %r = shape.assuming %w -> index {
        %rank = shape.rank %sa : !extents -> index
        shape.assuming_yield %rank : index
      })",
          "index"};
}

TEST(ShapeDialect, ReadsShapes) {
  const OnShapes shape_of("%r = shape.shape_of %a : tensor<*xf32> -> !extents", "!extents");
  EXPECT_THAT(shape_of({2, 0, 5}), ElementsAre(2, 0, 5));
  EXPECT_THAT(shape_of({}), ElementsAre());
  const OnShapes rank("%r = shape.rank %sa : !extents -> index", "index");
  EXPECT_THAT(rank({2, 7, 5}), ElementsAre(3));
  EXPECT_THAT(rank({}), ElementsAre(0));
  const OnShapes count("%r = shape.num_elements %sa : !extents -> index", "index");
  EXPECT_THAT(count({2, 7, 5}), ElementsAre(70));
  EXPECT_THAT(count({2, 0}), ElementsAre(0));
  EXPECT_THAT(count({}), ElementsAre(1));
}

TEST(ShapeDialect, ReadsOneExtentAndRefusesAMissingAxis) {
  for (const char* const body : {"%r = shape.dim %a, %one : tensor<*xf32>, index -> index",
                                 "%r = shape.get_extent %sa, %one : !extents, index -> index"}) {
    const OnShapes extent(body, "index");
    EXPECT_THAT(extent({2, 7, 5}), ElementsAre(7)) << body;
    EXPECT_THAT(extent.refusal_of({2}), HasSubstr("test.mlir:6:")) << body;
  }
}

TEST(ShapeDialect, BuildsShapes) {
  EXPECT_THAT(OnShapes("%r = shape.const_shape [4, 1, 9] : tensor<3xindex>", "tensor<3xindex>")({}),
              ElementsAre(4, 1, 9));
  const OnShapes from_extents(R"(
      %six = shape.const_size 6
      %rank = shape.rank %sa : !extents -> index
      %shape = shape.from_extents %six, %rank : !shape.size, index
      %r = shape.to_extent_tensor %shape : !shape.shape -> !extents)",
                              "!extents");
  EXPECT_THAT(from_extents({2, 7, 5}), ElementsAre(6, 3));
  const OnShapes concat(R"(
      %first = shape.from_extent_tensor %sa : !extents
      %second = shape.from_extent_tensor %sb : !extents
      %both = shape.concat %first, %second : !shape.shape, !shape.shape -> !shape.shape
      %r = shape.to_extent_tensor %both : !shape.shape -> !extents)",
                        "!extents");
  EXPECT_THAT(concat({2, 7}, {5}), ElementsAre(2, 7, 5));
  EXPECT_THAT(concat({}, {5}), ElementsAre(5));
  const OnShapes any("%r = shape.any %sa, %sb : !extents, !extents -> !extents", "!extents");
  EXPECT_THAT(any({2, 7}, {2, 7}), ElementsAre(2, 7));
}

TEST(ShapeDialect, ComputesWithSizes) {
  const OnShapes rank_times_six_plus_count(R"(
      %rank = shape.rank %sa : !extents -> index
      %count = shape.num_elements %sb : !extents -> index
      %size = shape.index_to_size %rank
      %six = shape.const_size 6
      %product = shape.mul %size, %six : !shape.size, !shape.size -> !shape.size
      %sum = shape.add %product, %count : !shape.size, index -> !shape.size
      %r = shape.size_to_index %sum : !shape.size)",
                                           "index");
  EXPECT_THAT(rank_times_six_plus_count({2, 7, 5}, {4, 5}), ElementsAre(38));
}

TEST(ShapeDialect, BroadcastsThreeShapes) {
  const std::string third = "%sc = shape.const_shape [4, 1, 1] : tensor<3xindex>\n";
  const std::string operands = " %sa, %sb, %sc : !extents, !extents, tensor<3xindex>";
  const OnShapes broadcast(third + "%r = shape.broadcast" + operands + " -> !extents", "!extents");
  EXPECT_THAT(broadcast({2, 1}, {5}), ElementsAre(4, 2, 5));
  EXPECT_THAT(broadcast({3, 1, 1, 0}, {}), ElementsAre(3, 4, 1, 0));
  EXPECT_THAT(broadcast.refusal_of({2}, {3}), HasSubstr("[2] and [3] do not broadcast"));
  const OnShapes possible(third + "%r = shape.is_broadcastable" + operands, "i1");
  EXPECT_THAT(possible({2, 1}, {5}), ElementsAre(1));
  EXPECT_THAT(possible({2}, {3}), ElementsAre(0));
  EXPECT_THAT(possible({}, {3, 1, 1}), ElementsAre(0));
}

TEST(ShapeDialect, ComparesShapes) {
  const OnShapes equal("%r = shape.shape_eq %sa, %sb : !extents, !extents", "i1");
  EXPECT_THAT(equal({2, 3}, {2, 3}), ElementsAre(1));
  EXPECT_THAT(equal({2, 3}, {2, 1}), ElementsAre(0));
  EXPECT_THAT(equal({3}, {1, 3}), ElementsAre(0));
}

TEST(ShapeDialect, ConstraintsAreCheckedAtTheCall) {
  const OnShapes broadcastable =
      assuming("%w = shape.cstr_broadcastable %sa, %sb : !extents, !extents");
  EXPECT_THAT(broadcastable({2, 1}, {3}), ElementsAre(2));
  EXPECT_THAT(broadcastable.refusal_of({2}, {3}), HasSubstr("[2] and [3] do not broadcast"));
  const OnShapes all = assuming(R"(
      %rank_b = shape.rank %sb : !extents -> index
      %several = arith.cmpi sgt, %rank_b, %one : index
      %required = shape.cstr_require %several, "b needs several axes"
      %equal = shape.cstr_eq %sa, %sb : !extents, !extents
      %given = shape.const_witness true
      %w = shape.assuming_all %required, %equal, %given)");
  EXPECT_THAT(all({2, 3, 1}, {2, 3, 1}), ElementsAre(3));
  EXPECT_THAT(all.refusal_of({2}, {2}), HasSubstr("b needs several axes"));
  EXPECT_THAT(all.refusal_of({2, 3}, {2, 1}), HasSubstr("[2, 3] and [2, 1] must be equal"));
  EXPECT_THAT(refusal([] { assuming("%w = shape.const_witness false"); }),
              HasSubstr("the witness is false"));
}

/// Runs `body` on %z = 0.75 + i and %w = 1 - 2i, and gives the values that it returns.
Results on_complex(const std::string& body, const std::string& result_types) {
  const auto executable =
      compile_text(str("func.func @main(%x: f32, %y: f32) -> (", result_types, R"() {
      %z = complex.create %x, %y : complex<f32>
      %w = complex.constant [1.0 : f32, -2.0 : f32] : complex<f32>
      )",
                       body, " : ", result_types, "\n}"));
  return run(*executable, {scalar(F32, 0.75), scalar(F32, 1)});
}

TEST(ComplexDialect, OpsWithComplexResults) {
  const struct {
    const char* op;
    double real;
    double imaginary;
  } cases[] = {
      {"add %z, %w", 1.75, -1},
      {"sub %z, %w", -0.25, 3},
      {"mul %z, %w", 2.75, -0.5},
      {"div %z, %w", -0.25, 0.5},
      {"pow %z, %w", 7.080132, 3.69507},
      {"atan2 %z, %w", -0.3143981, 0.50037},
      {"neg %z", -0.75, -1},
      {"conj %z", 0.75, -1},
      {"sign %z", 0.6, 0.8},
      {"sqrt %z", 1, 0.5},
      {"rsqrt %z", 0.8, -0.4},
      {"exp %z", 1.14382, 1.781394},
      {"expm1 %z", 0.14382, 1.781394},
      {"log %z", 0.2231436, 0.9272952},
      {"log1p %z", 0.7008993, 0.5191461},
      {"sin %z", 1.051824, 0.8598816},
      {"cos %z", 1.129055, -0.8010627},
      {"tan %z", 0.2602433, 0.9462363},
      {"tanh %z", 1.099685, 0.4696147},
  };
  for (const auto& [op, real, imaginary] : cases) {
    const Results parts = on_complex(str("%r = complex.", op, R"( : complex<f32>
        %real = complex.re %r : complex<f32>
        %imaginary = complex.im %r : complex<f32>
        return %real, %imaginary)"),
                                     "f32, f32");
    EXPECT_THAT((std::vector{parts[0][0], parts[1][0]}),
                Pointwise(DoubleNear(1e-5), {real, imaginary}))
        << op;
  }
}

TEST(ComplexDialect, OpsWithRealResults) {
  EXPECT_EQ(on_complex(R"(
      %real = complex.re %z : complex<f32>
      %imaginary = complex.im %w : complex<f32>
      %size = complex.abs %z : complex<f32>
      return %real, %imaginary, %size)",
                       "f32, f32, f32"),
            (Results{{0.75}, {-2}, {1.25}}));
  // The conjugate differs only in its imaginary part.
  EXPECT_EQ(on_complex(R"(
      %same = complex.constant [0.75 : f32, 1.0 : f32] : complex<f32>
      %conjugate = complex.conj %z : complex<f32>
      %0 = complex.eq %z, %same : complex<f32>
      %1 = complex.eq %z, %conjugate : complex<f32>
      %2 = complex.neq %z, %same : complex<f32>
      %3 = complex.neq %z, %conjugate : complex<f32>
      return %0, %1, %2, %3)",
                       "i1, i1, i1, i1"),
            (Results{{1}, {0}, {0}, {1}}));
}

TEST(ScfIf, ChoosesByShapesAndChecksOnlyTheBranchThatItTakes) {
  const auto executable = compile_text(R"(
    func.func @main(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
      %sa = shape.shape_of %a : tensor<?xf32> -> tensor<1xindex>
      %sb = shape.shape_of %b : tensor<?xf32> -> tensor<1xindex>
      %same = shape.shape_eq %sa, %sb : tensor<1xindex>, tensor<1xindex>
      %r = scf.if %same -> tensor<?xf32> {
        %sum = stablehlo.add %a, %b : tensor<?xf32>
        scf.yield %sum : tensor<?xf32>
      } else {
        %fits = shape.is_broadcastable %sa, %sb : tensor<1xindex>, tensor<1xindex>
        cf.assert %fits, "one of them must have one element"
        %both = stablehlo.concatenate %a, %b, dim = 0
            : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
        scf.yield %both : tensor<?xf32>
      }
      return %r : tensor<?xf32>
    })");
  const Tensor pair = list(F32, {1, 2});
  EXPECT_EQ(run(*executable, {pair, list(F32, {10, 20})}), (Results{{11, 22}}));
  EXPECT_EQ(run(*executable, {pair, list(F32, {10})}), (Results{{1, 2, 10}}));
  EXPECT_THAT(refusal([&] { run(*executable, {pair, list(F32, {1, 2, 3})}); }),
              HasSubstr("one of them must have one element"));
}

TEST(ScfIf, NestsAndGivesSeveralResults) {
  const auto executable = compile_text(R"(
    func.func @main(%outer: i1, %inner: i1, %x: tensor<?xi32>) -> (tensor<?xi32>, index) {
      %r:2 = scf.if %outer -> (tensor<?xi32>, index) {
        %chosen = scf.if %inner -> tensor<?xi32> {
          %negated = stablehlo.negate %x : tensor<?xi32>
          scf.yield %negated : tensor<?xi32>
        } else {
          %reversed = stablehlo.reverse %x, dims = [0] : tensor<?xi32>
          scf.yield %reversed : tensor<?xi32>
        }
        %seven = arith.constant 7 : index
        scf.yield %chosen, %seven : tensor<?xi32>, index
      } else {
        %zero = arith.constant 0 : index
        %length = tensor.dim %x, %zero : tensor<?xi32>
        scf.yield %x, %length : tensor<?xi32>, index
      }
      return %r#0, %r#1 : tensor<?xi32>, index
    })");
  const auto with = [&](bool outer, bool inner) {
    return run(*executable, {scalar(I1, outer), scalar(I1, inner), list(I32, {1, 2, 3})});
  };
  EXPECT_EQ(with(true, true), (Results{{-1, -2, -3}, {7}}));
  EXPECT_EQ(with(true, false), (Results{{3, 2, 1}, {7}}));
  EXPECT_EQ(with(false, true), (Results{{1, 2, 3}, {3}}));
  EXPECT_EQ(with(false, false), (Results{{1, 2, 3}, {3}}));
}

TEST(ScfIf, ACheckThatCannotPassFailsOnlyWhereItsBranchesAreTaken) {
  const auto executable = compile_text(R"(
    func.func @main(%outer: i1, %inner: i1, %x: i32) -> i32 {
      scf.if %outer {
        scf.if %inner {
          %false = arith.constant false
          cf.assert %false, "both were true"
        }
      }
      return %x : i32
    })");
  const auto with = [&](bool outer, bool inner) {
    return run(*executable, {scalar(I1, outer), scalar(I1, inner), scalar(I32, 5)});
  };
  EXPECT_EQ(with(false, true), (Results{{5}}));
  EXPECT_EQ(with(true, false), (Results{{5}}));
  EXPECT_THAT(refusal([&] { with(true, true); }), HasSubstr("both were true"));
}

TEST(ScfIf, ChoosesForEachElementInALinalgBody) {
  const auto executable = compile_text(R"(
    #each = affine_map<(i) -> (i)>
    func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %r = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
          ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) {
      ^bb0(%value: f32, %unused: f32):
        %zero = arith.constant 0.0 : f32
        %nine = arith.constant 9.0 : f32
        %positive = arith.cmpf ogt, %value, %zero : f32
        %chosen = scf.if %positive -> f32 {
          %large = arith.cmpf ogt, %value, %nine : f32
          %limited = scf.if %large -> f32 {
            scf.yield %nine : f32
          } else {
            %root = math.sqrt %value : f32
            scf.yield %root : f32
          }
          scf.yield %limited : f32
        } else {
          %negated = arith.negf %value : f32
          scf.yield %negated : f32
        }
        linalg.yield %chosen : f32
      } -> tensor<?xf32>
      return %r : tensor<?xf32>
    })");
  EXPECT_EQ(run(*executable, {list(F32, {4, -5, 100, 0.25})}), (Results{{2, 5, 9, 0.5}}));
}

}  // namespace
}  // namespace stride0
