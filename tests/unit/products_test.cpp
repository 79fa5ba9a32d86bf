// Products, convolutions and solves that are too large for the random modules, against the
// reference evaluator: at sizes where they take several layers, blocks, segments and threads.
#include "graph/reference/reference.h"
#include "tests/support.h"

namespace stride0 {
namespace {

std::vector<Target> cpu_targets() {
  std::vector<Target> targets = {Target::parse("host")};
  if (targets[0].level > runtime::Avx2) targets.push_back(Target::parse("x86-64-linux-avx2"));
  return targets;
}

/// Compares a sample of the elements of each result, on several threads and layouts.
void check_sampled(const std::string& text, std::initializer_list<const char*> calls) {
  const Graph graph = import_text(text);
  Random random(1);
  for (const Target& target : cpu_targets()) {
    const auto executable = compile_text(text, {.targets = {target}});
    for (const char* const shapes : calls) {
      SCOPED_TRACE(str(shapes, " for ", target.name));
      std::vector<Tensor> arguments;
      for (const ArgumentShape& argument : parse_shapes(shapes))
        arguments.push_back(mild_tensor(graph.signature.arguments[arguments.size()].element,
                                        argument.shape, random));
      executable->threads = 1;
      const std::vector<Tensor> alone = executable->run(arguments);
      executable->threads = 3;
      const std::vector<Tensor> shared = executable->run(arguments);
      Reference reference(graph, arguments);
      for (size_t i = 0; i < alone.size(); ++i) {
        EXPECT_EQ(difference(shared[i], alone[i]), "");
        const int64_t count = alone[i].count();
        for (int64_t turn = 0; turn < std::min<int64_t>(count, 24); ++turn) {
          const int64_t index =
              turn < 2 ? turn * (count - 1) : static_cast<int64_t>(random() % count);
          ASSERT_EQ(alone[i].at(index), reference.element(graph.results[i], index))
              << "at " << index;
        }
      }
    }
  }
}

std::string product(const std::string& left, const std::string& right, const std::string& result,
                    int left_axis, int right_axis) {
  return one_op(str("stablehlo.dot_general %a0, %a1, contracting_dims = [", left_axis, "] x [",
                    right_axis, "]"),
                {"?x?x" + left, "?x?x" + right}, "?x?x" + result);
}

TEST(Products, HaveTheFixedOrderAtEverySize) {
  check_sampled(product("f32", "f32", "f32", 1, 0),
                {"301x1300,1300x333", "1x1100,1100x777", "13x700,700x1000", "3x17000,17000x70",
                 "2000x300,300x3", "1x9000,9000x1"});
  check_sampled(product("f64", "f64", "f64", 0, 1),
                {"1300x101,333x1300", "600x1,500x600", "530x4,77x530", "530x9,300x530"});
}

TEST(Products, ConvertNarrowFactorsAsTheyPackThem) {
  check_sampled(product("f32", "bf16", "f32", 1, 1),
                {"1x600,100x600", "100x600,2x600", "70x1100,300x1100"});
  check_sampled(product("f16", "f16", "f16", 1, 0), {"2x600,600x700", "70x300,300x50"});
  check_sampled(product("i8", "i8", "i32", 1, 0), {"70x1300,1300x200"});
}

TEST(Products, AChainRoundsOnceForEachTerm) {
  // (1 + e)^2 - (1 + 2e) is e^2 only if the square is not rounded.
  const long double e = 0x1p-12L;
  const auto executable = compile_text(product("f32", "f32", "f32", 1, 0));
  const std::vector<Tensor> results =
      executable->run({tensor_of(Element::F32, {1, 2}, {-1 - 2 * e, 1 + e}),
                       tensor_of(Element::F32, {2, 1}, {1, 1 + e})});
  EXPECT_THAT(values_of(results[0]), ElementsAre(e * e));
}

TEST(Products, OtherReductionsKeepTheirOrderInTiles) {
  const std::string text = R"(
      !matrix = tensor<?x?xf32>
      !pairs = tensor<?x?x?xf32>
      func.func @main(%a: !pairs, %b: !matrix) -> !matrix {
        %zero = stablehlo.constant dense<0.0> : tensor<f32>
        %0 = chlo.broadcast_subtract %a, %b : (!pairs, !matrix) -> !pairs
        %1 = stablehlo.multiply %0, %0 : !pairs
        %2 = stablehlo.reduce(%1 init: %zero) applies stablehlo.add across dimensions = [2]
          : (!pairs, tensor<f32>) -> !matrix
        return %2 : !matrix
      })";
  const char* const shapes = "30x1x50,70x50";
  const auto executable = compile_text(text, {.shapes = {parse_shapes(shapes)}});
  Random random(1);
  for (const int64_t terms : {5, 31, 50, 600, 1100}) {
    std::vector<const Variant*> used;
    EXPECT_EQ(check_call(*executable, import_text(text),
                         {mild_tensor(Element::F32, {9, 1, terms}, random),
                          mild_tensor(Element::F32, {27, terms}, random)},
                         true, nullptr, &used),
              "");
    EXPECT_EQ(used[0]->schedule.family, "panels");
  }
}

std::string convolution(const char* layouts, const char* window, int groups) {
  const std::string type = "?x?x?x?xf32";
  return one_op(
      str("stablehlo.convolution(%a0, %a1) dim_numbers = ", layouts, ", window = {", window,
          "} {batch_group_count = 1 : i64, feature_group_count = ", groups, " : i64}"),
      {type, type}, type);
}

TEST(Convolutions, HaveTheOrderOfTheirKernels) {
  constexpr const char* last = "[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]";
  constexpr const char* first = "[b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1]";
  constexpr const char* same = "pad = [[1, 1], [1, 1]]";
  check_sampled(convolution(last, same, 1), {"2x9x11x130,3x3x130x150", "1x5x5x1000,3x3x1000x20"});
  check_sampled(convolution(first, same, 1), {"2x40x9x50,70x40x3x3", "3x130x7x7,150x130x3x3"});
  check_sampled(convolution("[f, 0, 1, b]x[i, 0, 1, o]->[0, 1, b, f]", same, 1),
                {"20x27x29x5,20x27x29x24"});
}

TEST(Convolutions, PackTheirWindowsWhereTheyAreToldTo) {
  const std::string text = convolution("[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]", "", 1);
  Random random(1);
  EXPECT_EQ(check_call(*compile_text(text, {.schedule = "panels pack=on"}), import_text(text),
                       {mild_tensor(Element::F32, {1, 6, 6, 2}, random),
                        mild_tensor(Element::F32, {3, 2, 2, 20}, random)},
                       true),
            "");
}

TEST(Convolutions, NeverStoreTheirWindows) {
  const auto executable = compile_text(
      convolution("[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]", "pad = [[3, 3], [3, 3]]", 1));
  const OwnedPlan plan(executable->function(),
                       TensorList(executable->function(), parse_shapes("1x500x500x16,7x7x16x8")));
  EXPECT_LT(plan.plan().scratch_bytes, 17'000'000);
}

TEST(Solves, GiveTheSameBitsInBlocksAndOnThreads) {
  for (const std::string type : {"f64", "complex<f32>"}) {
    const std::string text = str("!matrices = tensor<?x?x?x", type, ">\n", R"(
      !numbers = tensor<?xi32>
      !pivots = tensor<?x?xi32>
      func.func @main(%a: !matrices) -> (!matrices, !pivots, !numbers) {
        %0:3 = stablehlo.custom_call @lapack_dgetrf_ffi(%a) : (!matrices) -> (!matrices, !pivots, !numbers)
        return %0#0, %0#1, %0#2 : !matrices, !pivots, !numbers
      })");
    check_sampled(text, {"1x101x13", "1x21x75", "5x19x19", "2x1x1", "0x3x3"});
  }
}

TEST(Convolutions, BadOnesAreNamed) {
  const auto refused = [](const char* layouts, int groups) {
    return refusal([&] { import_text(convolution(layouts, "", groups)); });
  };
  EXPECT_THAT(refused("[b, 0, 0, f]x[0, 1, i, o]->[b, 0, 1, f]", 1),
              HasSubstr("spatial dimension 0 is given twice"));
  EXPECT_THAT(refused("[b, 0, 1, f]x[0, i, o]->[b, 0, 1, f]", 1),
              HasSubstr("the kernel must have 2 spatial dimensions"));
  EXPECT_THAT(refused("[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]", 0),
              HasSubstr("group counts must be positive"));
  const auto executable =
      compile_text(convolution("[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]", "", 2));
  EXPECT_THAT(refusal([&] {
                result_shapes(executable->function(),
                              TensorList(executable->function(), parse_shapes("1x5x5x6,3x3x2x4")));
              }),
              HasSubstr("the input has 3 features in each group, but the kernel takes 2"));
}

}  // namespace
}  // namespace stride0
