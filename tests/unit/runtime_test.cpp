#include <sys/wait.h>

#include <cfenv>
#include <cstring>
#include <thread>

#include "autotune/problems/problem.h"
#include "graph/reference/reference.h"
#include "tests/support.h"

namespace stride0 {
namespace {

constexpr const char* sum_and_difference = R"(
func.func @main(%a: tensor<?x?xf32>, %b: tensor<?xf32>) -> (tensor<?x?xf32>, tensor<?x?xf32>) {
  %0 = chlo.broadcast_add %a, %b : (tensor<?x?xf32>, tensor<?xf32>) -> tensor<?x?xf32>
  %1 = chlo.broadcast_subtract %a, %b : (tensor<?x?xf32>, tensor<?xf32>) -> tensor<?x?xf32>
  return %0, %1 : tensor<?x?xf32>, tensor<?x?xf32>
})";

/// A good call, for a test to spoil.
struct Call {
  std::unique_ptr<Executable> executable = compile_text(sum_and_difference);
  float a[6] = {1, 2, 3, 4, 5, 6};
  float b[3] = {10, 20, 30};
  float results[12] = {};
  int64_t shapes[4][2] = {{2, 3}, {3}, {2, 3}, {2, 3}};
  int64_t strides[2] = {};
  DLTensor tensors[4];
  const DLTensor* pointers[4] = {};
  stride0_options options{sizeof options};

  Call() {
    float* const data[] = {a, b, results, results + 6};
    for (int i = 0; i < 4; ++i)
      pointers[i] =
          &(tensors[i] = {
                data[i], {kDLCPU, 0}, i == 1 ? 1 : 2, {kDLFloat, 32, 1}, shapes[i], nullptr, 0});
    executable->prepare(pointers);
  }
  int run() { return stride0_call(&executable->function(), &options, pointers); }
  void stride(int tensor, int64_t outer, int64_t inner) {
    strides[0] = outer;
    strides[1] = inner;
    tensors[tensor].strides = strides;
  }
};

TEST(Runtime, ABadCallIsRefusedAndLeavesTheResultsUntouched) {
  const std::pair<void (*)(Call&), const char*> faults[] = {
      {[](Call& c) { c.pointers[1] = nullptr; }, "argument 1 is a null pointer"},
      {[](Call& c) { c.tensors[3].data = nullptr; }, "result 1 has a null data pointer"},
      {[](Call& c) { c.tensors[0].shape = nullptr; }, "argument 0 has a null shape"},
      {[](Call& c) { c.tensors[0].dtype.code = kDLInt; },
       "argument 0 must have elements of type f32, but has i32"},
      {[](Call& c) { c.tensors[3].dtype.lanes = 2; }, "with 2 lanes"},
      {[](Call& c) { c.tensors[1].ndim = 2; }, "argument 1 must have rank 1, but has rank 2"},
      {[](Call& c) { c.tensors[1].ndim = -1; }, "argument 1 has rank -1"},
      {[](Call& c) { c.tensors[0].device.device_type = kDLCUDA; },
       "argument 0 must be on the host"},
      {[](Call& c) { c.tensors[0].byte_offset = 1; }, "argument 0 is not aligned"},
      {[](Call& c) { c.shapes[1][0] = 2; }, "the shapes [2, 3] and [2] do not broadcast"},
      {[](Call& c) { c.shapes[3][0] = 1; }, "result 1 must have shape [2, 3], but has [1, 3]"},
      {[](Call& c) { c.shapes[0][0] = -2; }, "an extent is negative or they overflow"},
      {[](Call& c) { c.shapes[0][0] = INT64_MAX; }, "an extent is negative or they overflow"},
      {[](Call& c) { c.stride(0, INT64_MIN, 1); }, "strides that overflow"},
      {[](Call& c) { c.stride(3, 0, 1); },
       "result 1 has shape [2, 3] and strides that make it overlap itself"},
      {[](Call& c) { c.stride(2, 2, 1); }, "overlap itself"},
      {[](Call& c) { c.tensors[3].data = c.results + 5; }, "results 0 and 1 overlap"},
      {[](Call& c) { c.options.size = 0; }, "options->size"},
      {[](Call& c) { c.options.threads = -1; }, "options->threads is -1"},
  };
  for (const auto& [spoil, message] : faults) {
    Call call;
    ASSERT_EQ(call.run(), 0);  // so that the plan is cached
    std::ranges::fill(call.results, 0);
    spoil(call);
    EXPECT_EQ(call.run(), 1) << message;
    EXPECT_THAT(stride0_last_error(), HasSubstr(message));
    EXPECT_THAT(call.results, ::testing::Each(0));
  }
}

TEST(Runtime, ResultsMayTakeTurnsInOneBufferAndArgumentsMayHaveStrideZero) {
  Call call;
  const int64_t repeated[] = {0};
  call.tensors[1].strides = const_cast<int64_t*>(repeated);
  call.stride(2, 6, 2);
  call.stride(3, 6, 2);
  call.tensors[3].data = call.results + 1;
  call.executable->prepare(call.pointers);
  ASSERT_EQ(call.run(), 0) << stride0_last_error();
  EXPECT_THAT(call.results, ElementsAre(11, -9, 12, -8, 13, -7, 14, -6, 15, -5, 16, -4));
}

TEST(Runtime, AFailedAllocationIsReported) {
  const auto executable = compile_text(R"(func.func @main(%x: tensor<?xf32>) -> tensor<1xf32> {
    %both = stablehlo.concatenate %x, %x, dim = 0 : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    %0 = stablehlo.slice %both [0:1] : (tensor<?xf32>) -> tensor<1xf32>
    return %0 : tensor<1xf32>
  })");
  float values[2] = {1, 2};
  int64_t numbers[] = {int64_t{1} << 50, 0, 1};
  const DLTensor x{values, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &numbers[0], &numbers[1], 0};
  const DLTensor y{values + 1, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &numbers[2], nullptr, 0};
  const DLTensor* const tensors[] = {&x, &y};
  EXPECT_EQ(stride0_call(&executable->function(), nullptr, tensors), 2);
  EXPECT_THAT(stride0_last_error(), HasSubstr("cannot allocate"));
  EXPECT_EQ(values[1], 2);
}

/// Each result overwrites the argument that `targets` names for it.
void expect_right_in_place(const std::string& text, const std::string& shapes,
                           const std::vector<int>& targets, bool copies) {
  const Graph graph = import_text(text);
  const auto executable = compile_text(text);
  const std::vector<Tensor> arguments =
      make_arguments(executable->function(), parse_shapes(shapes));
  EXPECT_EQ(check_call_in_place(*executable, graph, arguments, targets), "") << shapes;

  TensorList tensors(arguments);
  for (const int target : targets) tensors.add(arguments[target]);
  const OwnedPlan in_place(executable->function(), tensors.data(), runtime::Goal::Launch);
  const OwnedPlan apart(executable->function(), tensors.data(), runtime::Goal::Nests);
  EXPECT_EQ(in_place.plan().scratch_bytes > apart.plan().scratch_bytes, copies) << shapes;
}

TEST(Runtime, ResultsMayOverwriteArguments) {
  for (const int n : {3, 37, 128, 40'001}) {
    expect_right_in_place(workload_text("adam_step"), str(n, ",", n, ",", n, ",", n, ",scalar"),
                          {0, 2, 3}, false);
    expect_right_in_place(workload_text("row_bias"), str("3x", n, ",", n), {0}, false);
    expect_right_in_place(workload_text("narrow_rows"), str(n, "x3,", n, "x1"), {0}, false);
  }
  expect_right_in_place(workload_text("rope"), "2x3x67x64,67x32,67x32", {0}, false);
  expect_right_in_place(one_op("stablehlo.transpose %a0, dims = [1, 0]", {"?x?xf32"}, "?x?xf32"),
                        "70x70", {0}, true);
  expect_right_in_place(one_op("stablehlo.reverse %a0, dims = [0]", {"?xf32"}, "?xf32"), "99", {0},
                        true);
}

class LargeCall : public ::testing::Test {
 protected:
  bool call_is_right(const stride0_options* options = nullptr) const {
    TensorList tensors(arguments_);
    const Tensor result(Element::F32, expected_.shape());
    tensors.add(result);
    return stride0_call(&executable_->function(), options, tensors.data()) == 0 &&
           std::ranges::equal(result.bytes(), expected_.bytes());
  }

  std::unique_ptr<Executable> executable_ = compile_text(workload_text("row_bias"));
  std::vector<Tensor> arguments_ =
      make_arguments(executable_->function(), parse_shapes("301x701,701"));
  Tensor expected_ = executable_->run(arguments_)[0];
};

TEST_F(LargeCall, SixteenThreadsGetRightResults) {
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads(16);
    for (std::jthread& thread : threads)
      thread = std::jthread([&] {
        for (int i = 0; i < 20; ++i) right += call_is_right() ? 1 : 0;
      });
  }
  EXPECT_EQ(right, 320);
}

TEST_F(LargeCall, AChildOfForkCanCall) {
  const stride0_options options{sizeof options, 3};
  ASSERT_TRUE(call_is_right(&options));
  const pid_t child = fork();
  if (child == 0) _exit(call_is_right(&options) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(LargeCall, TheCallerCanSupplyTheThreads) {
  int64_t tasks = 0;
  const auto backwards = [](void* context, int64_t count, void (*task)(void*, int64_t),
                            void* closure) {
    for (*static_cast<int64_t*>(context) = count; count > 0;) task(closure, --count);
  };
  const stride0_options options{sizeof options, 4, backwards, &tasks};
  EXPECT_TRUE(call_is_right(&options));
  EXPECT_GE(tasks, 4);
}

TEST_F(LargeCall, TheFloatingPointEnvironmentNeitherMattersNorChanges) {
  arguments_[0].set(0, {encode_float(Element::F32, 0x1p-30L)});
  expected_ = executable_->run(arguments_)[0];
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  const bool right = call_is_right();
  const int flags = std::fetestexcept(FE_ALL_EXCEPT);
  volatile float one = 1;
  const volatile float sum = one + 0x1p-30F;
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(right);
  EXPECT_EQ(flags, 0);
  EXPECT_GT(sum, 1);
}

TEST_F(LargeCall, PlanningRaisesNoFloatingPointFlag) {
  const stride0_options unseen{sizeof unseen, 7};
  std::feclearexcept(FE_ALL_EXCEPT);
  EXPECT_TRUE(call_is_right(&unseen));
  EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
}

}  // namespace
}  // namespace stride0
