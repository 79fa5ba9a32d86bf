// The GPU families. CUDA runs on the stand-in in tests/cuda, and OpenCL on PoCL.
#include "autotune/problems/problem.h"
#include "runtime/gpu/geometry.h"
#include "tests/gpu_modules.h"
#include "tests/module_text.h"

namespace stride0 {
namespace {

using namespace module_text;

std::unique_ptr<Executable> on(const char* target, const std::string& text) {
  return compile_text(text, {{Target::parse(target)}});
}

std::string sums(const std::string& from, const std::string& axes, const std::string& to) {
  return one_op(
      str("stablehlo.reduce(%a0 init: %a1) applies stablehlo.add across dimensions = [", axes, "]"),
      {from + "f32", "f32"}, to + "f32");
}

/// How the results differ from the reference evaluator's.
std::string check_shapes(Executable& executable, const Graph& graph, const std::string& shapes,
                         std::vector<const Variant*>* used = nullptr) {
  Random random(shapes.size());
  std::vector<Tensor> arguments;
  for (const ArgumentShape& argument : parse_shapes(shapes))
    arguments.push_back(
        mild_tensor(graph.signature.arguments[arguments.size()].element, argument.shape, random));
  return check_call(executable, graph, arguments, false, nullptr, used);
}

struct Case {
  const char* name;
  const char* module;
  const char* shapes;  // the schedules are for the first call, and those that suit run the others
  friend std::ostream& operator<<(std::ostream& out, const Case& c) { return out << c.name; }
};

class GpuSchedules : public ::testing::TestWithParam<Case> {};

/// Every combination of knobs but the block's size, which takes turns.
TEST_P(GpuSchedules, AreRightOnCuda) {
  const std::string text = gpu_module(GetParam().module);
  const std::vector<std::string> calls = split(GetParam().shapes, ' ');
  const Graph graph = import_text(text);
  const auto untuned = on("cuda", text);
  const Nest nest = std::ranges::max(nests_of(untuned->function(), parse_shapes(calls[0]), true),
                                     {}, &Nest::bytes);
  const Problem problem{untuned->build().program.kernels[nest.kernel], nest.pattern,
                        untuned->build().variants[0][0].target};
  std::map<Schedule, std::vector<Schedule>> kinds;
  for (const Schedule& schedule : search_space(problem, runtime::Tiny)) {
    Schedule kind = schedule;
    kind.group = 0;
    kinds[kind].push_back(schedule);
  }
  int uses = 0;
  size_t turn = 0;
  for (const auto& [kind, schedules] : kinds) {
    const Schedule& schedule = schedules[turn++ % schedules.size()];
    Build build = untuned->build();
    build.variants[nest.kernel]
        .insert(build.variants[nest.kernel].begin(), Variant::make(problem, schedule))
        ->snug = false;
    Executable executable(std::move(build));
    for (const std::string& shapes : calls) {
      std::vector<const Variant*> used;
      ASSERT_EQ(check_shapes(executable, graph, shapes, &used), "") << shapes;
      uses += std::ranges::count(used, executable.build().variants[nest.kernel].data()) > 0 ? 1 : 0;
    }
  }
  EXPECT_GE(uses, std::ssize(kinds));
}

TEST_P(GpuSchedules, TheUntunedOnesAreRightOnOpenCl) {
  const std::string text = gpu_module(GetParam().module);
  const std::string shapes = split(GetParam().shapes, ' ').back();
  EXPECT_EQ(check_shapes(*on("opencl", text), import_text(text), shapes), "");
}

constexpr Case cases[] = {
    {"one_axis", "add", "1024,1024 17,17 4099,4099"},
    {"columns", "add", "9x80,9x1 2x15,2x1 37x67,37x1"},
    {"rows_of_three", "add", "64x1x3,16x3 7x1x3,5x3"},
    {"bytes", "wide/mirror_image", "2x4x16x3 1x3x7x3"},
    {"interleaved", "wide/complex_filter", "4x80,80 5x67,67"},
    {"counting", "wide/causal_mask", "2x80x80 3x33x33"},
    {"transposed", "workloads/transposing_broadcast", "1x128x64 2x67x65"},
    {"short_rows", "reduce/softmax", "9x24 70x8 3x63 37x21"},
    {"rows", "reduce/softmax", "3x1024 5x96 9x72 2x2600 5x131"},
    {"narrow_rows", "reduce/add_rms_norm_bf16", "3x1032,3x1032,1032 3x96,3x96,96 5x99,5x99,99"},
    {"selections", "reduce/nearest_centre", "3x3,600x3 1x3,8300x3 9x3,77x3"},
    {"column_sums", "column_sums", "40x72,scalar 1x4,scalar 530x68,scalar 1100x3,scalar"},
    {"column_chain", "reduce_more/log_softmax_channels", "2x21x8x10 1x70x3x5"},
    {"look_ups", "indexed/embedding", "9x80,2x5,5x80 7x67,3x2,2x67"},
    {"scatter_of_rows", "indexed/segment_sum",
     "9x80,300x80,300 5x3,2100x3,2100 9x300,70x300,70 40x1,2100x1,2100 3x5,9x5,9 7x67,99x67,99"},
    {"scan", "reduce_more/running_sum", "9x300 300x5 1x2500 1x21000 37x45"},
    {"long_rows", "reduce/softmax", "2x50000 1x8200 1x16391"},
    {"segments", "reduce/batch_norm_training", "5x3x12x12,3,3 40x2x13x11,2,2"},
    {"atomics", "scattered_sum:i32", "9,700x1,700 3,5x1,5"},
    {"product", "dense_layer", "40x24,24x72,72 3x600,600x20,20 67x9,9x35,35"},
    {"thin_product", "product", "40x600,600x1 1x2100,2100x33 35x7,7x1"},
    {"sort", "sorted", "2x2500 50x3 3x77"},
    {"solve", "lu", "1x40x37 3x5x6"},
    {"stencil", "blurred", "150x170"},
    {"pieces", "wide/concatenate_channels", "50x24,50x8,50x3 7x24,7x8,7x3"},
};
INSTANTIATE_TEST_SUITE_P(Gpu, GpuSchedules, ::testing::ValuesIn(cases),
                         [](const auto& test) { return test.param.name; });

TEST(Gpu, EveryLengthOfARowOrColumnFollowsTheOrder) {
  std::vector<int64_t> lengths = {159,  160,  511,  512,  513,   544,    1055,   3600,     8191,
                                  8192, 8193, 8196, 8227, 16400, 65'533, 70'000, 1'100'000};
  for (int64_t length = 0; length <= 70; ++length) lengths.push_back(length);
  for (const bool by_rows : {false, true}) {
    const std::string text = gpu_module(by_rows ? "row_sums" : "column_sums");
    const auto executable = on("cuda", text);
    const Graph graph = import_text(text);
    for (const int64_t length : lengths) {
      const int64_t others = length > 20'000 ? 1 : (length > 100 ? 4 : 1 + length * 7 % 70);
      const std::string shapes =
          by_rows ? str(others, "x", length, ",scalar") : str(length, "x", others, ",scalar");
      EXPECT_EQ(check_shapes(*executable, graph, shapes), "") << shapes;
    }
  }
}

TEST(Gpu, ReductionsTakeAnyNumberOfAxes) {
  for (const auto& [axes, kept] : {std::pair{"0, 2, 4, 6, 8", "?x?x?x?x?x"},
                                   {"1, 3, 5, 7, 9", "?x?x?x?x?x"},
                                   {"5, 6, 7, 8, 9", "?x?x?x?x?x"},
                                   {"0, 2, 4", "?x?x?x?x?x?x?x"}}) {
    const std::string text = sums("?x?x?x?x?x?x?x?x?x?x", axes, kept);
    Random random(1);
    const auto reversed = [](const Shape& shape) {
      Shape strides(shape.size(), 1);
      std::exclusive_scan(shape.begin(), shape.end(), strides.begin(), 1, std::multiplies());
      return strides;
    };
    EXPECT_EQ(check_call(*on("cuda", text), import_text(text),
                         {mild_tensor(F32, {2, 3, 2, 2, 3, 2, 2, 3, 2, 2}, random),
                          mild_tensor(F32, {}, random)},
                         true, reversed),
              "")
        << axes;
  }
}

TEST(Gpu, EveryWorkloadIsRightAtItsOddShapes) {
  for (const char* const suite : {"workloads", "wide", "reduce", "reduce_more", "indexed"}) {
    for (const std::string& line :
         split(read_file(str(STRIDE0_SOURCE "/bench/", suite, "/shapes.txt"), 1 << 20), '\n')) {
      if (line.empty() || line[0] == '#') continue;
      const std::vector<std::string> fields = split(line, ' ');
      const std::string text = workload_text(fields[0], suite);
      const auto executable = on("cuda", text);
      const std::vector arguments = make_arguments(executable->function(), parse_shapes(fields[3]));
      const std::vector expected = compile_text(text)->run(arguments);
      const std::vector got = executable->run(arguments);
      for (size_t i = 0; i < got.size(); ++i)
        EXPECT_EQ(difference(got[i], expected[i], Target::parse("host").level == runtime::Baseline),
                  "")
            << fields[0];
    }
  }
}

/// Vectors of bytes once lost their signs in comparisons.
TEST(Gpu, EveryPairOfBytesIsRightInEveryOp) {
  for (const Element type : {I8, U8}) {
    const std::vector<Tensor> arguments = {Tensor(type, {1 << 16}), Tensor(type, {1 << 16})};
    for (uint64_t i = 0; i < 1 << 16; ++i) {
      arguments[0].set(static_cast<int64_t>(i), {i & 255});
      arguments[1].set(static_cast<int64_t>(i), {i >> 8});
    }
    const std::string own = str("?x", name_of(type));
    for (const OpInfo& row : op_table) {
      if (!is(type, row.kinds) || row.arity != 2) continue;
      const std::string text =
          one_op(str("stablehlo.", row.name, row.yields == Yields::Bool ? "," : "", " %a0, %a1"),
                 {own, own}, row.yields == Yields::Bool ? "?xi1" : own);
      std::vector<const Variant*> used;
      const auto executable = on("cuda", text);
      EXPECT_EQ(check_call(*executable, import_text(text), arguments, false, nullptr, &used), "")
          << row.name << " of " << own;
      EXPECT_GT(used.at(0)->schedule.vector, 1);
    }
  }
}

TEST(Gpu, TransposesOfManyAxesFitTheSharedMemory) {
  const std::string type = "?x?x?x?x?x?x?xf64";
  const std::string text =
      one_op("stablehlo.transpose %a0, dims = [5, 1, 6, 3, 2, 4, 0]", {type}, type);
  const std::string shapes = "65x2x2x2x2x2x33";
  const auto executable =
      compile_text(text, {.targets = {Target::parse("cuda")}, .shapes = {parse_shapes(shapes)}});
  std::vector<const Variant*> used;
  EXPECT_EQ(check_shapes(*executable, import_text(text), shapes, &used), "");
  EXPECT_EQ(used.at(0)->schedule.family, "shared_tiles");
}

/// No test could hold such tensors, so this follows the launches without making them.
TEST(Gpu, HugeMapsAreCutIntoLaunchesThatCoverThem) {
  const auto executable = on("cuda", gpu_module("add"));
  for (const auto& [a, b] : {std::pair{Shape{5'000'000'001}, Shape{5'000'000'001}},
                             {{3, 3'000'000'000}, {3, 1}},
                             {{2'000'000'001, 3}, {3}}}) {
    TensorList tensors;
    // NOLINTBEGIN(performance-no-int-to-ptr): nothing is read there
    tensors.add(F32, a, reinterpret_cast<void*>(int64_t{1} << 40), kDLCUDA);
    tensors.add(F32, b, reinterpret_cast<void*>(int64_t{2} << 40), kDLCUDA);
    tensors.add(F32, a, reinterpret_cast<void*>(int64_t{3} << 40), kDLCUDA);
    // NOLINTEND(performance-no-int-to-ptr)
    executable->prepare(tensors.data());
    const OwnedPlan plan(executable->function(), tensors.data(), runtime::Goal::Launch);
    const runtime::Step& step = *plan.steps().at(0);
    char* addresses[3];
    for (int i = 0; i < 3; ++i) addresses[i] = runtime::first_element(*tensors.data()[i]);
    const runtime::Addresses where{addresses};
    runtime::TileCursor tile(step, where, 0);
    stride0_device idle{.launch = [](runtime::DeviceSession&, const runtime::Launch&) {}};
    runtime::DeviceSession session;
    int64_t done = 0;
    for (int64_t left = step.tiling.tiles; left > 0; --left, tile.advance()) {
      runtime::Launcher launcher(plan.plan(), step, tile, where, idle, session);
      launch_tile(launcher);
      EXPECT_EQ(launcher.call.operands[2].address - addresses[2], 4 * done);
      EXPECT_LE(launcher.call.count, 1 << 30);
      EXPECT_EQ(done % step.variant->grid.vector, 0);
      done += launcher.call.count;
    }
    EXPECT_EQ(done, step.elements);
  }
}

}  // namespace
}  // namespace stride0
