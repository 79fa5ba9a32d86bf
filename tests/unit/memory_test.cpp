// What a call costs in copies, scratch memory, plans and stack.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <csignal>
#include <cstring>

#include "autotune/problems/problem.h"
#include "runtime/gpu/device.h"
#include "runtime/plan/plan_cache.h"
#include "runtime/resources.h"
#include "runtime/workspace.h"
#include "tests/support.h"

namespace stride0 {
namespace {

struct Cost {
  int64_t elements_written = 0;
  int64_t scratch_bytes = 0;
};

/// Also checks the values. With `in_place`, the result overwrites the first argument.
Cost cost_of(const std::string& text, const std::string& shapes, bool in_place = false) {
  const auto executable = compile_text(text);
  const std::vector<Tensor> arguments =
      make_arguments(executable->function(), parse_shapes(shapes));
  const Graph graph = import_text(text);
  EXPECT_EQ(check_call(*executable, graph, arguments, true), "");
  if (in_place) EXPECT_EQ(check_call_in_place(*executable, graph, arguments, {0}), "");

  TensorList tensors(arguments);
  for (const Tensor& result : executable->run(arguments))
    tensors.add(in_place ? arguments[0] : result);
  const OwnedPlan plan(executable->function(), tensors.data(), runtime::Goal::Launch);
  Cost cost{.scratch_bytes = plan.plan().scratch_bytes};
  for (const runtime::Step* step : plan.steps())
    cost.elements_written += step->elements * step->kernel->outputs;
  return cost;
}

TEST(Cost, AnUpdateInPlaceWritesOnlyItsWindow) {
  const Cost step = cost_of(workload_text("cache_update", "cliffs"), "3x50x64,3x1x64,=7", true);
  EXPECT_EQ(step.elements_written, 3 * 64);
  EXPECT_LT(step.scratch_bytes, 2048) << "only for a few strides";
  const Cost column = cost_of(workload_text("set_column", "cliffs"), "50x40", true);
  EXPECT_EQ(column.elements_written, 50);
  EXPECT_EQ(column.scratch_bytes, 0);
}

TEST(Cost, TwoCachesOfOneShapeAreBothUpdatedWhereTheyLie) {
  const std::string text = R"(
    !all = tensor<9x8xcomplex<f64>>
    !row = tensor<1x8xcomplex<f64>>
    func.func @main(%k: !all, %v: !all, %x: !row, %i: tensor<i32>) -> (!all, !all) {
      %0 = stablehlo.dynamic_update_slice %k, %x, %i, %i : (!all, !row, tensor<i32>, tensor<i32>) -> !all
      %1 = stablehlo.dynamic_update_slice %v, %x, %i, %i : (!all, !row, tensor<i32>, tensor<i32>) -> !all
      return %0, %1 : !all, !all
    })";
  const auto executable = compile_text(text);
  const auto arguments = make_arguments(executable->function(), parse_shapes("9x8,9x8,1x8,=4"));
  EXPECT_EQ(check_call_in_place(*executable, import_text(text), arguments, {0, 1}), "");
  TensorList tensors(arguments);
  for (const int target : {0, 1}) tensors.add(arguments[target]);
  const OwnedPlan plan(executable->function(), tensors.data(), runtime::Goal::Launch);
  ASSERT_EQ(plan.steps().size(), 2);
  for (const runtime::Step* const step : plan.steps()) EXPECT_EQ(step->elements, 8);
  EXPECT_THAT(executable->build().program.gives_extents, ::testing::Each(false))
      << "so one plan serves every position";
}

TEST(Cost, ChainsOfAppendsAndUpdatesWriteEachElementOnce) {
  const Cost appends = cost_of(workload_text("appends", "cliffs"), "20x30");
  EXPECT_EQ(appends.elements_written, (20 + 32) * 30);
  EXPECT_EQ(appends.scratch_bytes, 0);
  const std::string updates = workload_text("small_updates", "cliffs");
  const Program program = lower(import_text(updates));
  const Tables tables(program);
  const TensorList tensors(tables.function(), parse_shapes("512x512,2x2,=7"));
  const OwnedPlan plan(tables.function(), tensors.data(), runtime::Goal::Nests);
  int64_t written = 0;
  for (const runtime::Step* step : plan.steps()) written += step->elements;
  EXPECT_EQ(written, 512 * 512 + 64 * 4);
  EXPECT_LT(plan.plan().scratch_bytes, 2048);
}

/// Each round joins the vector to itself, which must be stored, and keeps all but its ends.
std::string shrinking_rounds(int rounds) {
  std::string text = "func.func @main(%x0: tensor<1000xf32>) -> tensor<?xf32> {\n";
  for (int i = 0, n = 1000; i < rounds; ++i, n -= 3)
    text += str("%j", i, " = stablehlo.concatenate %x", i, ", %x", i, ", dim = 0 : (tensor<", n,
                "xf32>, tensor<", n, "xf32>) -> tensor<", 2 * n, "xf32>\n%x", i + 1,
                " = stablehlo.slice %j", i, " [5:", n + 2, "] : (tensor<", 2 * n,
                "xf32>) -> tensor<", n - 3, "xf32>\n");
  return str(text, "%r = tensor.cast %x", rounds, " : tensor<", 1000 - 3 * rounds,
             "xf32> to tensor<?xf32>\nreturn %r : tensor<?xf32>\n}");
}

TEST(Cost, DeadValuesOfOtherSizesAreReused) {
  EXPECT_LE(cost_of(shrinking_rounds(40), "1000").scratch_bytes, 2 * 8192);
}

TEST(Cost, Complex128IsCopiedWholeFromConstantsAndScratch) {
  // The reshape of a transpose, and unevenly spaced indices, are copies that the runtime adds.
  const std::string text = R"(
    func.func @main(%x: tensor<?x3xcomplex<f64>>) -> (tensor<2x3xcomplex<f64>>, tensor<3x3xcomplex<f64>>, tensor<3x4xcomplex<f64>>) {
      %c = stablehlo.constant dense<[[(1.0, 2.0), (3.0, 4.0), (5.0, 6.0)], [(7.0, 8.0), (9.0, 10.0), (11.0, 12.0)]]> : tensor<2x3xcomplex<f64>>
      %t = stablehlo.transpose %c, dims = [1, 0] : (tensor<2x3xcomplex<f64>>) -> tensor<3x2xcomplex<f64>>
      %0 = stablehlo.reshape %t : (tensor<3x2xcomplex<f64>>) -> tensor<2x3xcomplex<f64>>
      %j = stablehlo.concatenate %x, %c, dim = 0 : (tensor<?x3xcomplex<f64>>, tensor<2x3xcomplex<f64>>) -> tensor<4x3xcomplex<f64>>
      %i = stablehlo.constant dense<[[3], [0], [1]]> : tensor<3x1xi32>
      %1 = "stablehlo.gather"(%j, %i) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 3>}> : (tensor<4x3xcomplex<f64>>, tensor<3x1xi32>) -> tensor<3x3xcomplex<f64>>
      %r = stablehlo.reverse %j, dims = [1] : tensor<4x3xcomplex<f64>>
      %2 = stablehlo.reshape %r : (tensor<4x3xcomplex<f64>>) -> tensor<3x4xcomplex<f64>>
      return %0, %1, %2 : tensor<2x3xcomplex<f64>>, tensor<3x3xcomplex<f64>>, tensor<3x4xcomplex<f64>>
    })";
  for (const char* const target : {"host", "opencl"}) {
    const auto executable = compile_text(text, {.targets = {Target::parse(target)}});
    const auto arguments = make_arguments(executable->function(), parse_shapes("2x3"));
    EXPECT_EQ(check_call(*executable, import_text(text), arguments, true), "") << target;
    const auto by_columns = [](const Shape& shape) { return Shape{1, shape[0]}; };
    EXPECT_EQ(check_call(*executable, import_text(text), arguments, false, by_columns), "");
  }
}

class Plans : public ::testing::Test {
 protected:
  /// Marks the plan for a length, and says whether it was marked already.
  bool is_remembered(int64_t length) {
    const TensorList tensors(executable_->function(), {{{length}}});
    const runtime::PlanLease lease(
        {&executable_->function(), tensors.data(), runtime::Goal::Shapes, 1});
    EXPECT_THAT(lease.plan().tensors[1].shape, ElementsAre(length));
    return std::exchange(const_cast<runtime::Plan&>(lease.plan()).failed_instruction, 1) == 1;
  }

  std::unique_ptr<Executable> executable_ =
      compile_text(one_op("stablehlo.negate %a0", {"?xi32"}, "?xi32"));
};

TEST_F(Plans, Any32ShapesStayWhileOthersComeAndGo) {
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    const int64_t first = int64_t{round + 1} << 40;
    const int64_t gap = int64_t{1} << random() % 32;
    for (int turn = 0; turn < 2; ++turn)
      for (int64_t i = 0; i < 32; ++i) ASSERT_EQ(is_remembered(first + i * gap), turn == 1);
  }
}

TEST_F(Plans, AnEvictedPlanIsMadeAgain) {
  EXPECT_FALSE(is_remembered(5));
  for (int64_t length = 100; length < 100 + 20 * runtime::most_retained_plans; ++length) {
    const Tensor x = Tensor::of_integers(Element::I32, {length}, Shape(length, length));
    TensorList tensors({x, x});
    executable_->prepare(tensors.data());
    ASSERT_EQ(stride0_call(&executable_->function(), nullptr, tensors.data()), 0);
    ASSERT_EQ(values_of(x).back(), -length);
  }
  EXPECT_FALSE(is_remembered(5));
  EXPECT_TRUE(is_remembered(5));
}

#if !__has_feature(address_sanitizer)
int64_t heap_in_use() { return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd); }

TEST(Retained, PlansStayWithinTheirBound) {
  // A plan that copies 2,000 unevenly spaced rows is long.
  const auto executable = compile_text(R"(func.func @main(%x: tensor<?xf32>) -> tensor<2000xf32> {
    %n = stablehlo.iota dim = 0 : tensor<2000x1xi32>
    %i = stablehlo.multiply %n, %n : tensor<2000x1xi32>
    %0 = "stablehlo.gather"(%x, %i) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1>}> : (tensor<?xf32>, tensor<2000x1xi32>) -> tensor<2000xf32>
    return %0 : tensor<2000xf32>
  })");
  executable->run({tensor_of(Element::F32, {9}, std::vector<long double>(9))});
  const int64_t before = heap_in_use();
  for (int64_t length = 10; length < 110; ++length)
    executable->run({tensor_of(Element::F32, {length}, std::vector<long double>(length))});
  EXPECT_GT(heap_in_use() - before, runtime::most_retained_plan_bytes / 4);
  EXPECT_LT(heap_in_use() - before, runtime::most_retained_plan_bytes + (1 << 20));
}

TEST(Retained, ScratchIsReusedAndStaysWithinItsBound) {
  const int64_t before = heap_in_use();
  {
    const runtime::ScratchLease first(150 << 20);
    const runtime::ScratchLease second(150 << 20);
    const runtime::ScratchLease huge(runtime::most_retained_scratch + 1);
  }
  EXPECT_LE(heap_in_use() - before, runtime::most_retained_scratch);
  const char* const memory = runtime::ScratchLease(1 << 20).memory();
  const int64_t settled = heap_in_use();
  const runtime::ScratchLease again(1 << 19);
  EXPECT_EQ(again.memory(), memory);
  EXPECT_EQ(heap_in_use(), settled);
}

/// In a child process, calls on a fibre's stack that has one guard page, with other memory below
/// it. Says "done", "guard" or "overwrote".
std::string outcome_on_stack(Executable& executable, const TensorList& tensors, size_t stack) {
  constexpr size_t page = 4096;
  constexpr size_t below = 256 << 10;
  executable.prepare(tensors.data());
  auto* const memory = static_cast<char*>(mmap(
      nullptr, below + page + stack, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  mprotect(memory + below, page, PROT_NONE);
  const pid_t child = fork();
  if (child == 0) {
    static const stride0_function* const function = &executable.function();
    static const DLTensor* const* const pointers = tensors.data();
    ucontext_t fibre{};
    getcontext(&fibre);
    fibre.uc_stack = {.ss_sp = memory + below + page, .ss_size = stack};
    makecontext(&fibre, [] { _exit(stride0_call(function, nullptr, pointers)); }, 0);
    std::signal(SIGSEGV, SIG_DFL);
    setcontext(&fibre);
  }
  int status = -1;
  waitpid(child, &status, 0);
  const bool untouched = std::all_of(memory, memory + below, [](char byte) { return byte == 0; });
  munmap(memory, below + page + stack);
  if (!untouched) return "overwrote";
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV ? "guard"
                                                            : (status == 0 ? "done" : "?");
}

TEST(Stack, ACallFits64KibAndHitsTheGuardOfLess) {
  const struct {
    std::string text;
    const char* shapes;
    const char* schedule;
    bool in_place;
  } calls[] = {{workload_text("row_bias"), "301x701,701", "blocks", false},
               {workload_text("row_bias"), "301x701,701", "rows stream=on", false},
               {workload_text("row_bias"), "301x701,701", "", true},
               {workload_text("transposing_broadcast"), "8x256x64", "tiles rows=16", false},
               {workload_text("alternating_rank6"), "3x1x3x1x3x1,1x3x1x3x1x3", "blocks", false},
               {workload_text("batch_norm_relu"), "2x64x7x7,64,64,64,64", "", false},
               {workload_text("softmax", "reduce"), "31x7001", "rows stream=on", false},
               {workload_text("bias_gradient", "reduce"), "3001x70", "", false},
               {workload_text("running_sum", "reduce_more"), "70x301", "", false}};
  for (const auto& [text, shapes, schedule, in_place] : calls) {
    const auto executable =
        compile_text(text, {.shapes = {parse_shapes(shapes)}, .schedule = schedule});
    const std::vector<Tensor> arguments =
        make_arguments(executable->function(), parse_shapes(shapes));
    TensorList tensors(arguments);
    tensors.add(in_place ? arguments[0] : executable->run(arguments)[0]);
    EXPECT_EQ(outcome_on_stack(*executable, tensors, 64 << 10), "done") << shapes << schedule;
    EXPECT_EQ(outcome_on_stack(*executable, tensors, 4 << 10), "guard") << shapes << schedule;
    for (size_t kib = 8; kib <= 24; kib += 4)
      EXPECT_THAT(outcome_on_stack(*executable, tensors, kib << 10),
                  ::testing::AnyOf("done", "guard"));
  }
}
#endif

TEST(DeviceMemory, RunningOutIsReportedOnlyWhileTheResultsAreUntouched) {
  const auto executable = compile_text(R"(
    func.func @main(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
      %0 = stablehlo.negate %x : tensor<8xf32>
      return %0, %x : tensor<8xf32>, tensor<8xf32>
    })",
                                       {.targets = {Target::parse("opencl")}});
  static int copies_left;
  stride0_device failing = stride0_opencl;
  failing.copy = [](runtime::DeviceSession& session, runtime::Direction direction, void* to,
                    const void* from, size_t bytes) {
    if (copies_left-- == 0) session.status = runtime::fail(runtime::OutOfMemory, "no memory");
    stride0_opencl.copy(session, direction, to, from, bytes);
  };
  stride0_function function = executable->function();
  function.device = &failing;
  // One copy takes the argument there, and one brings back each result.
  for (const auto& [copies, status, first] : {std::tuple{0, 2, 0.0}, {2, 3, -5.0}, {3, 0, -5.0}}) {
    const auto filled = [](long double value) {
      return tensor_of(Element::F32, {8}, std::vector(8, value));
    };
    const Tensor result = filled(0);
    const TensorList tensors({filled(5), result, filled(0)});
    executable->prepare(tensors.data());
    copies_left = copies;
    EXPECT_EQ(stride0_call(&function, nullptr, tensors.data()), status);
    EXPECT_EQ(values_of(result)[0], first);
  }
}

}  // namespace
}  // namespace stride0
