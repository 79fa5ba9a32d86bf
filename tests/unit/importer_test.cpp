#include "importer/module.h"
#include "tests/support.h"

namespace stride0 {
namespace {

std::string import_error(const std::string& text) {
  return refusal([&] { lower(import_text(text)); });
}

std::vector<Nest> nests(const std::string& text, const std::string& shapes) {
  const Program program = lower(import_text(text));
  return nests_of(Tables(program).function(), parse_shapes(shapes), false);
}

TEST(Importer, PrintedGenericAndOldFormsGiveOneProgram) {
  const auto program = [](const std::string& op) {
    return lower(import_text(one_op(op, {"3x1xf32"}, "4x2x3xf32"))).instructions;
  };
  const auto printed = program("stablehlo.broadcast_in_dim %a0, dims = [2, 0]");
  EXPECT_EQ(
      program(R"("stablehlo.broadcast_in_dim"(%a0) <{broadcast_dimensions = array<i64: 2, 0>}>)"),
      printed);
  EXPECT_EQ(
      program(
          R"("mhlo.broadcast_in_dim"(%a0) {broadcast_dimensions = dense<[2, 0]> : tensor<2xi64>})"),
      printed);
}

TEST(Importer, RefusesACallThatStraysBetweenFunctions) {
  EXPECT_THROW(import_text("func.func @f() call @g\nfunc.func @main() call_target_name = \"g\""),
               InputError);
}

TEST(Importer, ReadsTheOldFuncAndStringDirections) {
  const std::string text =
      one_op(R"(chlo.broadcast_compare %a0, %a1 {comparison_direction = "GT"})", {"2xf32", "f32"},
             "2xi1")
          .substr(std::size("func.") - 1);
  EXPECT_THAT(values_of(compile_text(text)->run(
                  {tensor_of(Element::F32, {2}, {1, 3}), tensor_of(Element::F32, {}, {2})})[0]),
              ElementsAre(0, 1));
}

TEST(Importer, ABrokenModuleDoesNotHideTheOthersInItsFile) {
  const std::string text = "func.func @good() { return }\n// -----\n\nfunc.func @bad() { oops }\n";
  EXPECT_EQ(import_text(text, "good").signature.name, "good");
  EXPECT_THAT(refusal([&] { import_text(text, "bad"); }),
              HasSubstr("test.mlir:4:20: custom op 'oops' is unknown"));
  EXPECT_THAT(refusal([&] { import_text("func.func @f() { return }\nfunc.func @g() { return }"); }),
              HasSubstr("choose one of these with --function: f, g"));
}

TEST(Importer, NamesAnUnsupportedOpWithBothOfItsPlaces) {
  for (const auto& [name, op] : std::map<std::string, std::string>{
           {"stablehlo.fft",
            "stablehlo.fft %x, type = RFFT, length = [4] : (tensor<4xf32>) -> tensor<f32>"},
           {"other.loop",
            "other.loop(%i = %z) : tensor<f32>\n cond {\n stablehlo.return %i : tensor<f32> "
            "loc(#loc3)\n } do {\n stablehlo.return %i : tensor<f32>\n }"},
           {"mhlo.rng", R"("mhlo.rng"(%z) : (tensor<f32>) -> tensor<f32>)"}}) {
    const std::string text =
        str("func.func @main(%x: tensor<4xf32>, %z: tensor<f32>) -> tensor<f32> {\n  %0 = ", op,
            " loc(#loc2)\n  return %0 : tensor<f32>\n}\n",
            "#loc1 = loc(\"model.py\":12:8 to :20)\n#loc2 = loc(\"jit(f)/op\"(#loc1))\n#loc3 = "
            "loc(\"other.py\":1:1)\n");
    EXPECT_THAT(
        import_error(text),
        ::testing::AllOf(HasSubstr(str("test.mlir:2:8: ", name, ": this op is not supported")),
                         HasSubstr("(traced from model.py:12)")));
  }
}

TEST(Importer, RefusesInvalidOpsWithTheCause) {
  const auto error = [](const std::string& op, const std::vector<std::string>& operands,
                        const std::string& result) {
    return import_error(one_op(op, operands, result));
  };
  EXPECT_EQ(error("stablehlo.shift_left %a0, %a1", {"4xf32", "4xf32"}, "4xf32"),
            "test.mlir:2:8: stablehlo.shift_left: it is not defined for elements of type f32");
  EXPECT_THAT(error("stablehlo.add %a0, %a1", {"4xf32", "5xf32"}, "4xf32"),
              HasSubstr("shapes [4] and [5] must be equal"));
  EXPECT_THAT(error("stablehlo.add %a0, %a1", {"4xf32", "f32"}, "4xf32"),
              HasSubstr("ranks 1 and 0"));
  EXPECT_THAT(error("stablehlo.add %a0", {"4xf32"}, "4xf32"),
              HasSubstr("expected 2 operands, but got 1"));
  EXPECT_THAT(error("stablehlo.broadcast_in_dim %a0, dims = [0]", {"3xf32"}, "5xf32"),
              HasSubstr("is 3, but must be 1 or equal dimension 0 of the result, which is 5"));
  EXPECT_THAT(error("stablehlo.broadcast_in_dim %a0, dims = [1, 1]", {"3x3xf32"}, "3x3xf32"),
              HasSubstr("names dimension 1 twice"));
  EXPECT_THAT(error("stablehlo.slice %a0 [2:9]", {"4xf32"}, "7xf32"),
              HasSubstr("the slice 2:9:1 does not fit dimension 0, whose extent is 4"));
  EXPECT_THAT(error("stablehlo.compare LT, %a0, %a1, UNSIGNED", {"4xi32", "4xi32"}, "4xi1"),
              HasSubstr("the compare_type UNSIGNED does not suit elements of type i32"));
  EXPECT_THAT(
      error("stablehlo.dynamic_update_slice %a0, %a1, %a2", {"2xf32", "4xf32", "i32"}, "2xf32"),
      HasSubstr("dimension 0 of the update is 4, which is larger than the operand's"));
  EXPECT_THAT(error("stablehlo.dynamic_update_slice %a0, %a1", {"f32", "4xf32"}, "4xf32"),
              HasSubstr("the update has rank 1, but the operand has rank 0"));
  EXPECT_THAT(error("stablehlo.pad %a0, %a1, low = [1], high = [0], interior = [0]",
                    {"4xf32", "1xf32"}, "5xf32"),
              HasSubstr("the padding value must be a scalar"));
  const std::string region = "{ stablehlo.return %a0 : tensor<i64> }";
  EXPECT_THAT(error(str("\"stablehlo.if\"(%a0) (", region, ", ", region, ")"), {"i64"}, "i64"),
              HasSubstr("its operand must be one i1"));
  EXPECT_THAT(error(str("\"stablehlo.case\"(%a0) (", region, ")"), {"i64"}, "i64"),
              HasSubstr("its operand must be one i32"));
  EXPECT_THAT(error("\"stablehlo.map\"(%a0, %a1) ({ ^bb0(%x: tensor<f32>, %y: tensor<f32>): "
                    "stablehlo.return %y : tensor<f32> })",
                    {"4xf32", "2xf32"}, "2xf32"),
              HasSubstr("the shapes [4] and [2] must be equal"));
  EXPECT_THAT(
      import_error(
          one_op("stablehlo.composite \"a.b\" %a0 {decomposition = @g}", {"4xf32"}, "4xf32") +
          "func.func private @g(%x: tensor<7xi8>) -> tensor<7xi8> { return %x : tensor<7xi8> }"),
      HasSubstr("its operands' types are not those that @g takes"));
  EXPECT_THAT(error("stablehlo.abs %a0", {"4xf8E3M4"}, "4xf8E3M4"),
              HasSubstr("the type tensor<4xf8E3M4> is not supported"));
  EXPECT_THAT(
      error("stablehlo.dynamic_broadcast_in_dim %a0, %a1, dims = [0] {known_expanding_dimensions = "
            "array<i64: 0>, known_nonexpanding_dimensions = array<i64: 0>}",
            {"?xf32", "1xi32"}, "?xf32"),
      HasSubstr("both expanding and not expanding"));
}

TEST(Importer, RefusesTheOldMeaningOfLinalgBroadcast) {
  EXPECT_THAT(
      import_error(
          R"(func.func @main(%x: tensor<4x16xf32>, %init: tensor<4x8x16xf32>) -> tensor<4x8x16xf32> {
    %0 = linalg.broadcast ins(%x : tensor<4x16xf32>) outs(%init : tensor<4x8x16xf32>) dimensions = [0, 2]
    return %0 : tensor<4x8x16xf32>
  })"),
      HasSubstr(
          "test.mlir:2:10: 'linalg.broadcast' op input rank plus added dimensions does not match"));
}

TEST(Importer, SurvivesTextThatCrashesMlirsParser) {
  EXPECT_THAT(import_error(R"(func.func @main(%x: tensor<4xf32>, %init: tensor<2x4xf32>) {
    %0 = linalg.broadcast ins(%x : tensor<4xf32>) outs(%init : tensor<2x4xf32>) dimensions = [x]
    return
  })"),
              HasSubstr("test.mlir:2:95: custom op 'linalg.broadcast' expected integer value"));
}

TEST(Importer, AnAssertionKeepsItsOwnMessage) {
  EXPECT_THAT(refusal([] { nests(workload_text("row_bias"), "4x8,9"); }),
              HasSubstr("args[1].shape[0] (= 9) and the specification 'm' (= 8)"));
}

TEST(Fusion, ATransposingBroadcastIsOneNestHoweverItIsSpelled) {
  const std::vector<Nest> direct = nests(
      one_op("stablehlo.broadcast_in_dim %a0, dims = [2, 1]", {"70x9xi32"}, "4x9x70xi32"), "70x9");
  const std::vector<Nest> in_steps =
      nests(R"(func.func @main(%x: tensor<70x9xi32>) -> tensor<4x9x70xi32> {
    %0 = stablehlo.reshape %x : (tensor<70x9xi32>) -> tensor<1x70x9xi32>
    %1 = stablehlo.transpose %0, dims = [0, 2, 1] : (tensor<1x70x9xi32>) -> tensor<1x9x70xi32>
    %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1, 2] : (tensor<1x9x70xi32>) -> tensor<2x9x70xi32>
    %3 = stablehlo.slice %2 [0:1, 0:9, 0:70] : (tensor<2x9x70xi32>) -> tensor<1x9x70xi32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [0, 1, 2] : (tensor<1x9x70xi32>) -> tensor<4x9x70xi32>
    return %4 : tensor<4x9x70xi32>
  })",
            "70x9");
  ASSERT_EQ(direct.size(), 1);
  ASSERT_EQ(in_steps.size(), 1);
  EXPECT_EQ(direct[0].kernel, in_steps[0].kernel);
  EXPECT_EQ(direct[0].pattern.text(), "t=,1p/long");
  EXPECT_EQ(in_steps[0].pattern.text(), "t=,1p/long");
}

TEST(Fusion, ABroadcastThatAddsNoElementsIsAFlatCopy) {
  const std::vector<Nest> found = nests(
      one_op("stablehlo.broadcast_in_dim %a0, dims = [1, 2]", {"30x6xi32"}, "1x30x6xi32"), "30x6");
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].pattern.text(), "1p,1p/long");
}

TEST(Fusion, PiecesAndResultsShareAKernelAndCostlySmallWorkGetsItsOwn) {
  EXPECT_EQ(nests(workload_text("rope"), "1x2x5x64,5x32,5x32").size(), 1);
  EXPECT_EQ(nests(workload_text("adam_step"), "99,99,99,99,scalar").size(), 1);
  EXPECT_EQ(nests(workload_text("attention_mask"), "2x3x5x7,2x1x1x7,3x1x1,5x7").size(), 1);
  EXPECT_EQ(nests(workload_text("batch_norm_relu"), "2x8x7x7,8,8,8,8").size(), 2);
}

TEST(Fusion, AnnotationsMeanFewerVariants) {
  const auto variants = [](const std::string& attributes) {
    return compile_text(
               one_op("stablehlo.dynamic_broadcast_in_dim %a0, %a1, dims = [0, 1]" + attributes,
                      {"?x?xf32", "2xi32"}, "?x?xf32"))
        ->build()
        .variants[2]
        .size();
  };
  EXPECT_LT(variants(" {known_nonexpanding_dimensions = array<i64: 0, 1>}"), variants(""));
}

TEST(Fusion, DiamondsOfViewsDoNotExplode) {
  const std::string type = "tensor<5x5xi32>";
  std::string text = str("func.func @main(%v0: ", type, ") -> ", type, " {\n");
  for (int i = 0; i < 60; ++i)
    text += str("%t", i, " = stablehlo.", i % 2 == 0 ? "transpose" : "reverse", " %v", i,
                ", dims = [1, 0] : (", type, ") -> ", type, "\n%v", i + 1,
                " = stablehlo.subtract %v", i, ", %t", i, " : ", type, "\n");
  text += str("return %v60 : ", type, "\n}");
  EXPECT_LT(lower(import_text(text)).instructions.size(), 3000);
  Random random(1);
  EXPECT_EQ(check_call(*compile_text(text), import_text(text),
                       {random_tensor(Element::I32, {5, 5}, random)}, true),
            "");
}

TEST(Fusion, NestedConcatenationsDoNotExplode) {
  const auto nested = [](int levels, bool doubles) {
    std::string text = "func.func @main(%v0: tensor<?xi32>) -> tensor<?xi32> {\n";
    for (int i = 0; i < levels; ++i)
      text += str("%v", i + 1, " = stablehlo.concatenate %v", i, ", %v", doubles ? i : 0,
                  ", dim = 0 : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>\n");
    return text + str("return %v", levels, " : tensor<?xi32>\n}");
  };
  EXPECT_LT(lower(import_text(nested(30, true))).instructions.size(), 10'000);
  EXPECT_LT(lower(import_text(nested(600, false))).instructions.size(), 30'000);
  Random random(1);
  for (const std::string& text : {nested(9, true), nested(40, false)})
    EXPECT_EQ(check_call(*compile_text(text), import_text(text),
                         {random_tensor(Element::I32, {3}, random)}, true),
              "");
}

TEST(Probes, FindExtentsWithAFactorAndAnOffset) {
  // As JAX checks the shape "128*b+300".
  const Program program =
      lower(import_text(R"(func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
    %c0 = arith.constant 0 : index
    %factor = arith.constant 128 : index
    %offset = arith.constant 300 : index
    %sum = stablehlo.add %x, %y : tensor<?xf32>
    %n = tensor.dim %x, %c0 : tensor<?xf32>
    %rest = arith.subi %n, %offset : index
    %remainder = arith.remsi %rest, %factor : index
    %whole = arith.cmpi eq, %remainder, %c0 : index
    cf.assert %whole, "a remainder"
    %b = arith.divsi %rest, %factor : index
    %positive = arith.cmpi sgt, %b, %c0 : index
    cf.assert %positive, "too small"
    return %sum : tensor<?xf32>
  })"));
  EXPECT_EQ(to_string(Sampler(program).solve({}).value()), "428,428");
}

}  // namespace
}  // namespace stride0
