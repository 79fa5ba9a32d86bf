// What reductions promise: the same bits however they are run, accuracy, and memory that does not
// grow with the batch.
#include <cmath>
#include <cstring>

#include "autotune/problems/problem.h"
#include "graph/ir/kernel_key.h"
#include "graph/reference/reference.h"
#include "tests/random_module.h"

namespace stride0 {
namespace {

using enum Element;

std::string order(const std::string& op, const std::string& from, const std::string& axes,
                  const std::string& to, const std::string& type = "f32") {
  return one_op(str("stablehlo.reduce(%a0 init: %a1) applies stablehlo.", op,
                    " across dimensions = [", axes, "]"),
                {from + type, type}, to + type);
}

std::string bits_of(const std::vector<Tensor>& tensors) {
  std::string all;
  for (const Tensor& tensor : tensors) all.append(tensor.bytes().begin(), tensor.bytes().end());
  return all;
}

Tensor row_of(const Tensor& matrix, int64_t row) {
  const Tensor one(matrix.element(), {1, matrix.shape()[1]});
  std::memcpy(one.bytes().data(), &matrix.bytes()[row * one.bytes().size()], one.bytes().size());
  return one;
}

TEST(SharedWork, WhatSeveralReductionsNeedIsComputedOnce) {
  const std::string text = R"(func.func @main(%x: tensor<9x70xf32>) -> tensor<9xf32> {
    %0 = stablehlo.constant dense<0.0> : tensor<f32>
    %e = stablehlo.tanh %x : tensor<9x70xf32>
    %s = stablehlo.reduce(%e init: %0) applies stablehlo.add across dimensions = [1]
      : (tensor<9x70xf32>, tensor<f32>) -> tensor<9xf32>
    %b = stablehlo.broadcast_in_dim %s, dims = [0] : (tensor<9xf32>) -> tensor<9x70xf32>
    %d = stablehlo.subtract %e, %b : tensor<9x70xf32>
    %m = stablehlo.reduce(%d init: %0) applies stablehlo.maximum across dimensions = [1]
      : (tensor<9x70xf32>, tensor<f32>) -> tensor<9xf32>
    return %m : tensor<9xf32> })";
  const Program program = lower(import_text(text));
  EXPECT_EQ(std::ranges::count_if(program.kernels,
                                  [](const Kernel& kernel) {
                                    return kernel_key(kernel).find("tanh") != std::string::npos;
                                  }),
            1);
}

TEST(Tolerance, FollowsTheSizeOfTheValues) {
  const auto filled = [](long double value) { return tensor_of(F32, {3}, {value, value, value}); };
  EXPECT_EQ(difference(filled(1.00001e-5), filled(1e-5), true), "");
  EXPECT_THAT(difference(filled(1.001e-5), filled(1e-5), true), HasSubstr("element 0"));
}

TEST(SameBits, EveryLengthOfARowOrColumnFollowsTheOrder) {
  Random random(1);
  for (const int axis : {0, 1}) {
    const std::string text = order("add", "?x?x", str(axis), "?x");
    const auto executable = compile_text(text);
    const Graph graph = import_text(text);
    std::vector<int64_t> lengths = {511, 512, 513, 1055, 3600, 8191, 8192, 8193, 16400, 25000};
    for (int64_t length = 0; length <= 70; ++length) lengths.push_back(length);
    for (const int64_t length : lengths) {
      Shape shape(2, length > 100 ? 5 : 1 + static_cast<int64_t>(random() % 70));
      shape[axis] = length;
      const std::vector arguments = {mild_tensor(F32, shape, random), mild_tensor(F32, {}, random)};
      EXPECT_EQ(check_call(*executable, graph, arguments, length % 2 == 0), "") << to_string(shape);
    }
  }
}

TEST(SameBits, ARowDoesNotDependOnItsBatch) {
  Random random(2);
  for (const char* name : {"softmax", "layer_norm"}) {
    const auto executable = compile_text(workload_text(name, "reduce"));
    for (const int64_t length : {3, 21, 64, 1000, 20'000}) {
      std::vector arguments = {mild_tensor(F32, {length > 1000 ? 5 : 150, length}, random)};
      while (std::ssize(arguments) < executable->function().arguments)
        arguments.push_back(mild_tensor(F32, {length}, random));
      const Tensor batch = arguments[0];
      const Tensor together = executable->run(arguments)[0];
      for (const int64_t row : {int64_t{0}, int64_t{3}, batch.shape()[0] - 1}) {
        arguments[0] = row_of(batch, row);
        EXPECT_EQ(difference(executable->run(arguments)[0], row_of(together, row)), "")
            << name << ", row " << row << " of " << length;
      }
    }
  }
}

TEST(SameBits, WithAnyNumberOfThreads) {
  for (const auto& [name, shapes] : {std::pair{"softmax", "3x70001"},
                                     {"layer_norm_backward", "999x130,999x130,999x1,130"},
                                     {"bias_gradient", "70001x5"},
                                     {"bias_gradient", "1000x700"},
                                     {"batch_norm_training", "9x5x70x130,5,5"},
                                     {"clip_by_norm", "500001"},
                                     {"unit_vectors", "100001x3"},
                                     {"nearest_centre", "3x3,40001x3"}}) {
    const std::string text = workload_text(name, "reduce");
    const auto executable = compile_text(text);
    const std::vector arguments = make_arguments(executable->function(), parse_shapes(shapes));
    executable->threads = 1;
    const std::string alone = bits_of(executable->run(arguments));
    for (const int threads : {2, 3, 7, 32}) {
      executable->threads = threads;
      EXPECT_TRUE(bits_of(executable->run(arguments)) == alone) << name << " on " << threads;
    }
    EXPECT_EQ(check_call(*executable, import_text(text), arguments, true), "") << name;
  }
}

/// Runs every schedule whose code the tuner may try for the first step.
void expect_the_same_for_every_schedule(const std::string& text, const std::string& shapes,
                                        const Target& target) {
  const Graph graph = import_text(text);
  const Program program = lower(graph);
  const Tables tables(program);
  const Nest nest = nests_of(tables.function(), parse_shapes(shapes), false).front();
  const std::vector arguments = make_arguments(tables.function(), parse_shapes(shapes));
  const Problem problem{program.kernels[nest.kernel], nest.pattern, target};
  const std::vector<Schedule> space = search_space(problem, runtime::Tiny);
  ASSERT_GT(space.size(), 1);
  for (const Schedule& schedule : space) {
    // A knob that is not named keeps the family's guess.
    const auto executable = compile_text(text, {.targets = {target},
                                                .shapes = {parse_shapes(shapes)},
                                                .schedule = str("rows=1 ", schedule.text())});
    std::vector<const Variant*> used;
    EXPECT_EQ(check_call(*executable, graph, arguments, true, nullptr, &used), "") << shapes;
    EXPECT_EQ(used.at(0)->schedule.text(), schedule.text());
  }
}

TEST(SameBits, WithEveryScheduleAndVectorWidth) {
  std::vector targets = {Target::parse("host")};
  if (!targets[0].arm) targets.push_back(Target::parse("x86-64-linux"));
  for (const Target& target : targets) {
    for (const char* shape : {"37x1111,scalar", "37x45,scalar", "37x21,scalar"})
      expect_the_same_for_every_schedule(order("add", "?x?x", "1", "?x"), shape, target);
    expect_the_same_for_every_schedule(order("add", "?x?x?x", "1", "?x?x"), "3x77x150,scalar",
                                       target);
    expect_the_same_for_every_schedule(workload_text("running_sum", "reduce_more"), "37x45",
                                       target);
  }
}

/// 2^26 terms, which repeat after 1021.
void expect_an_accurate_sum(const Shape& shape, int axis) {
  constexpr int64_t period = 1021;
  const Tensor terms(F32, shape);
  const std::span values(reinterpret_cast<float*>(terms.bytes().data()), terms.count());
  std::vector<double> exact(shape[1 - axis]);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = 0.1F + static_cast<float>(i % period) / period;
    exact[axis == 0 ? i % exact.size() : i / shape[1]] += values[i];
  }
  const std::vector<double> sums = values_of(compile_text(order("add", "?x?x", str(axis), "?x"))
                                                 ->run({terms, tensor_of(F32, {}, {0})})[0]);
  for (size_t i = 0; i < sums.size(); ++i)
    EXPECT_NEAR(sums[i], exact[i], 2 * std::ldexp(1.0, std::ilogb(exact[i]) - 23));
}

TEST(Accuracy, ALongSumStaysWithinTwoUlp) {
  expect_an_accurate_sum({1, 1 << 26}, 1);
  expect_an_accurate_sum({1 << 26, 1}, 0);
  expect_an_accurate_sum({1 << 24, 4}, 0);
}

TEST(Extremes, NaNsAndZerosOfBothSignsInEveryPlace) {
  for (const Element type : {F16, BF16, F32, F64}) {
    for (const char* op : {"maximum", "minimum"}) {
      const std::string text = order(op, "?x?x", "1", "?x", std::string(name_of(type)));
      const long double specials[] = {NAN, -NAN, 0.0, -0.0, INFINITY, -INFINITY};
      constexpr int64_t length = 37;
      std::vector<long double> values;
      for (const long double usual : specials)
        for (const long double rare : specials)
          for (int64_t i = 0; i < length * length; ++i)
            values.push_back(i / length == i % length ? rare : usual);
      const std::vector arguments = {tensor_of(type, {std::ssize(values) / length, length}, values),
                                     tensor_of(type, {}, {op[1] == 'a' ? -INFINITY : INFINITY})};
      EXPECT_EQ(check_call(*compile_text(text), import_text(text), arguments, true), "") << text;
    }
  }
}

int64_t scratch_bytes(const std::string& name, const std::string& shapes) {
  const auto executable = compile_text(workload_text(name, "reduce"));
  const TensorList tensors(executable->function(), parse_shapes(shapes));
  const OwnedPlan plan(executable->function(), tensors.data(), runtime::Goal::Nests, 2);
  check_status(plan.status());
  return plan.plan().scratch_bytes;
}

TEST(Fusion, ScratchMemoryDoesNotGrowWithTheBatch) {
  for (const auto& [name, shapes] :
       {std::pair{"softmax", "1000000x1024"},
        {"softmax", "100000000x21"},
        {"masked_softmax", "1000x12x384x384,1000x1x1x384"},
        {"layer_norm", "1000000x1024,1024,1024"},
        {"add_rms_norm_bf16", "1000000x4096,1000000x4096,4096"},
        {"cross_entropy", "100000x50257,100000x1"},
        {"bias_gradient", "10000000x1024"},
        {"layer_norm_backward", "1000000x1024,1000000x1024,1000000x1,1024"},
        {"unit_vectors", "100000000x3"},
        {"nearest_centre", "10000000x3,256x3"}})
    EXPECT_LT(scratch_bytes(name, shapes), 1 << 20) << name;
}

}  // namespace
}  // namespace stride0
