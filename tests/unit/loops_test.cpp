// Loops, and branches on data.
#include <thread>

#include "tests/module_text.h"

namespace stride0 {
namespace {

using namespace module_text;

std::unique_ptr<Executable> built(const std::string& text, const char* target = "host") {
  return compile_text(with(text, "T<", "tensor<"), {{Target::parse(target)}});
}

/// "Loop" for each kernel with a loop, and "Enter" for each outermost other loop.
std::vector<std::string> loops_in(const std::string& text) {
  const Program program = lower(checked(text));
  std::vector<std::string> found;
  for (const runtime::Stage& stage : program.stages) {
    if (stage.kind == runtime::StageKind::Enter) found.emplace_back("Enter");
    if (const Kernel& kernel = program.kernels[stage.kernel]; kernel.loops())
      found.emplace_back("Loop");
  }
  return found;
}

int64_t kernels_of(const std::string& text) {
  return std::ssize(lower(checked(text)).kernels) - runtime::copy_kernel_count;
}

/// On every target, and in the reference evaluator.
void expect_result(const std::string& text, const std::vector<Tensor>& arguments,
                   const std::vector<double>& expected, int result = 0) {
  EXPECT_EQ(evaluate(checked(text), arguments, result), expected);
  for (const char* const target : {"host", "cuda", "opencl"})
    EXPECT_EQ(values_of(built(text, target)->run(arguments)[result]), expected) << target;
}

/// x = 2x + y, LIMIT times.
constexpr const char* doubling =
    R"(func.func @main(%x: T<?xi32>, %y: T<?xi32>, %n: T<i32>) -> (T<?xi32>, T<i32>) {
  %zero = stablehlo.constant dense<0> : T<i32>
  %one = stablehlo.constant dense<1> : T<i32>
  %three = stablehlo.constant dense<3> : T<i32>
  %0:3 = stablehlo.while(%i = %zero, %a = %x, %b = %y) : T<i32>, T<?xi32>, T<?xi32> cond {
    %more = stablehlo.compare LT, %i, LIMIT : (T<i32>, T<i32>) -> T<i1>
    stablehlo.return %more : T<i1>
  } do {
    %j = stablehlo.add %i, %one : T<i32>
    %twice = stablehlo.add %a, %a : T<?xi32>
    %next = stablehlo.add %twice, %b : T<?xi32>
    stablehlo.return %j, %next, %b : T<i32>, T<?xi32>, T<?xi32>
  }
  return %0#1, %0#0 : T<?xi32>, T<i32> })";

TEST(Loops, ASmallConstantCountIsWrittenOut) {
  const std::string text = with(doubling, "LIMIT", "%three");
  EXPECT_THAT(loops_in(text), IsEmpty());
  expect_result(text, {list(I32, {1, 2}), list(I32, {0, 1}), scalar(I32, 0)}, {8, 23});
}

TEST(Loops, AnElementwiseOneStaysInAKernel) {
  const std::string text = with(doubling, "LIMIT", "%n");
  EXPECT_THAT(loops_in(text), ElementsAre("Loop", "Loop")) << "for the tensor, and for the count";
  expect_result(text, {list(I32, {1, 2}), list(I32, {0, 1}), scalar(I32, 4)}, {16, 47});
  expect_result(text, {list(I32, {}), list(I32, {}), scalar(I32, 4)}, {4}, 1);
  const auto executable = built(text);
  for (const int iterations : {-1, 0, 1, 100}) {
    const std::vector arguments = {counting(I32, {211}), counting(I32, {211}),
                                   scalar(I32, iterations)};
    EXPECT_EQ(check_call(*executable, checked(text), arguments, true), "");
    EXPECT_EQ(check_call_in_place(*executable, checked(text), arguments, {0, -1}), "");
  }
}

/// Counts each element's halvings, as JAX vectorises a loop.
constexpr const char* halving = R"(func.func @main(%x: T<70xi32>) -> T<70xi32> {
  %zero = stablehlo.constant dense<0> : T<70xi32>
  %one = stablehlo.constant dense<1> : T<70xi32>
  %false = stablehlo.constant dense<false> : T<i1>
  %0:2 = stablehlo.while(%a = %x, %n = %zero) : T<70xi32>, T<70xi32> cond {
    %each = stablehlo.compare GT, %a, %one : (T<70xi32>, T<70xi32>) -> T<70xi1>
    %any = stablehlo.reduce(%each init: %false) applies stablehlo.or across dimensions = [0]
      : (T<70xi1>, T<i1>) -> T<i1>
    stablehlo.return %any : T<i1>
  } do {
    %own = stablehlo.compare GT, %a, BOUND : (T<70xi32>, T<70xi32>) -> T<70xi1>
    %half = stablehlo.shift_right_logical %a, %one : T<70xi32>
    %more = stablehlo.add %n, %one : T<70xi32>
    %b = stablehlo.select %own, %half, %a : T<70xi1>, T<70xi32>
    %m = stablehlo.select %own, %more, %n : T<70xi1>, T<70xi32>
    stablehlo.return %b, %m : T<70xi32>, T<70xi32>
  }
  return %0#1 : T<70xi32> })";

TEST(Loops, EachElementMayHaveItsOwnCount) {
  std::vector<double> logarithms;
  for (unsigned x = 1; x <= 70; ++x) logarithms.push_back(std::bit_width(x) - 1);
  EXPECT_THAT(loops_in(with(halving, "BOUND", "%one")), ElementsAre("Loop"));
  expect_result(with(halving, "BOUND", "%one"), {counting(I32, {70})}, logarithms);
}

TEST(Loops, OneWhoseElementsWaitForEachOtherIsNoKernel) {
  std::vector<double> counts;
  for (unsigned x = 1; x <= 70; ++x) counts.push_back(std::min<int>(std::bit_width(x), 6));
  EXPECT_THAT(loops_in(with(halving, "BOUND", "%zero")), ElementsAre("Enter"));
  expect_result(with(halving, "BOUND", "%zero"), {counting(I32, {70})}, counts);
}

TEST(Loops, ACounterMayIndexAndStatesMaySwap) {
  const std::string text = R"(func.func @main(%x: T<8xi32>, %n: T<i32>) -> T<8xi32> {
    %zero = stablehlo.constant dense<0> : T<i32>
    %one = stablehlo.constant dense<1> : T<i32>
    %ones = stablehlo.constant dense<1> : T<1xi32>
    %0:4 = stablehlo.while(%i = %zero, %a = %ones, %b = %ones, %all = %x)
        : T<i32>, T<1xi32>, T<1xi32>, T<8xi32> cond {
      %more = stablehlo.compare LT, %i, %n : (T<i32>, T<i32>) -> T<i1>
      stablehlo.return %more : T<i1>
    } do {
      %old = stablehlo.dynamic_slice %all, %i, sizes = [1] : (T<8xi32>, T<i32>) -> T<1xi32>
      %new = stablehlo.multiply %old, %a : T<1xi32>
      %changed = stablehlo.dynamic_update_slice %all, %new, %i : (T<8xi32>, T<1xi32>, T<i32>) -> T<8xi32>
      %sum = stablehlo.add %a, %b : T<1xi32>
      %j = stablehlo.add %i, %one : T<i32>
      stablehlo.return %j, %b, %sum, %changed : T<i32>, T<1xi32>, T<1xi32>, T<8xi32>
    }
    return %0#3 : T<8xi32> })";
  expect_result(text, {counting(I32, {8}), scalar(I32, 6)}, {1, 2, 6, 12, 25, 48, 7, 8});
  expect_result(text, {counting(I32, {8}), scalar(I32, 0)}, {1, 2, 3, 4, 5, 6, 7, 8});
  EXPECT_EQ(kernels_of(text), 1) << "all of it is one routine";
}

TEST(Loops, AScanMaySliceRowsOfAnyLength) {
  const std::string text =
      R"(func.func @main(%x: T<3x?xi32>, %sum: T<?xi32>, %n: T<i32>) -> T<?xi32> {
    %zero = stablehlo.constant dense<0> : T<1xi32>
    %one = stablehlo.constant dense<1> : T<1xi32>
    %steps = stablehlo.constant dense<STEP> : T<2xi32>
    %width = stablehlo.get_dimension_size %x, dim = 1 : (T<3x?xi32>) -> T<i32>
    %row = stablehlo.reshape %width : (T<i32>) -> T<1xi32>
    %sizes = stablehlo.concatenate %one, %row, dim = 0 : (T<1xi32>, T<1xi32>) -> T<2xi32>
    %0:2 = stablehlo.while(%i = %zero, %a = %sum) : T<1xi32>, T<?xi32> cond {
      %iteration = stablehlo.reshape %i : (T<1xi32>) -> T<i32>
      %more = stablehlo.compare LT, %iteration, %n : (T<i32>, T<i32>) -> T<i1>
      stablehlo.return %more : T<i1>
    } do {
      %starts = stablehlo.concatenate %i, %zero, dim = 0 : (T<1xi32>, T<1xi32>) -> T<2xi32>
      %limits = stablehlo.add %starts, %sizes : T<2xi32>
      %part = stablehlo.real_dynamic_slice %x, %starts, %limits, %steps
        : (T<3x?xi32>, T<2xi32>, T<2xi32>, T<2xi32>) -> T<1x?xi32>
      %flat = stablehlo.dynamic_reshape %part, %row : (T<1x?xi32>, T<1xi32>) -> T<?xi32>
      %b = stablehlo.add %a, %flat : T<?xi32>
      %j = stablehlo.add %i, %one : T<1xi32>
      stablehlo.return %j, %b : T<1xi32>, T<?xi32>
    }
    return %0#1 : T<?xi32> })";
  const std::vector arguments = {counting(I32, {3, 2}), list(I32, {0, 100}), scalar(I32, 4)};
  expect_result(with(text, "STEP", "1"), arguments, {1 + 3 + 5 + 5, 100 + 2 + 4 + 6 + 6});
  EXPECT_THAT(refusal([&] { built(with(text, "STEP", "2"))->run(arguments); }),
              HasSubstr("each stride must be 1, and not 2"));
}

/// As `lax.scan` writes it: each state is a row of x less the last state, and becomes a row of y.
constexpr const char* recurrence =
    R"(func.func @main(%x: T<40x3xi32>, %start: T<3xi32>, %y: T<40x3xi32>)
    -> (T<40x3xi32>, T<3xi32>, T<i32>) {
  %zero = stablehlo.constant dense<0> : T<i32>
  %one = stablehlo.constant dense<1> : T<i32>
  %last = stablehlo.constant dense<39> : T<i32>
  %iterations = stablehlo.constant dense<40> : T<i32>
  %0:3 = stablehlo.while(%i = %zero, %a = %start, %all = %y) : T<i32>, T<3xi32>, T<40x3xi32> cond {
    %more = stablehlo.compare LT, %i, %iterations : (T<i32>, T<i32>) -> T<i1>
    stablehlo.return %more : T<i1>
  } do {
    %j = stablehlo.add %i, %one : T<i32>
    %back = stablehlo.subtract %last, %i : T<i32>
    %before = stablehlo.subtract %i, %one : T<i32>
    %read = stablehlo.dynamic_slice %x, READ, %one, sizes = [1, 3]
      : (T<40x3xi32>, T<i32>, T<i32>) -> T<1x3xi32>
    %row = stablehlo.reshape %read : (T<1x3xi32>) -> T<3xi32>
    %b = stablehlo.subtract %row, %a : T<3xi32>
    %new = stablehlo.reshape %b : (T<3xi32>) -> T<1x3xi32>
    %changed = stablehlo.dynamic_update_slice %all, %new, WRITE, %zero
      : (T<40x3xi32>, T<1x3xi32>, T<i32>, T<i32>) -> T<40x3xi32>
    stablehlo.return %j, %b, %changed : T<i32>, T<3xi32>, T<40x3xi32>
  }
  return %0#2, %0#1, %0#0 : T<40x3xi32>, T<3xi32>, T<i32> })";

TEST(Loops, ARecurrenceIsAReductionIfItVisitsEveryRow) {
  struct Walk {
    const char* index;
    int first;
    int step;
  };
  const Walk forward = {"%i", 0, 1};
  const Walk backward = {"%back", 39, -1};
  const std::tuple<Walk, Walk, int, bool> cases[] = {{forward, forward, 40, true},
                                                     {backward, backward, 40, true},
                                                     {backward, forward, 40, true},
                                                     {forward, forward, 39, false},
                                                     {forward, forward, 41, false},
                                                     {{"%j", 1, 1}, forward, 40, false},
                                                     {forward, {"%before", -1, 1}, 40, false}};
  const std::vector arguments = {counting(I32, {40, 3}), list(I32, {5, -7, 100}),
                                 counting(I32, {40, 3})};
  for (const auto& [read, write, iterations, is_reduction] : cases) {
    const std::string text = with(with(with(recurrence, "READ", read.index), "WRITE", write.index),
                                  "dense<40>", str("dense<", iterations, ">"));
    SCOPED_TRACE(text);
    EXPECT_EQ(loops_in(text).empty(), is_reduction);
    const std::vector<double> x = values_of(arguments[0]);
    std::vector<double> state = values_of(arguments[1]);
    std::vector<double> y = values_of(arguments[2]);
    for (int i = 0; i < iterations; ++i) {
      const auto at = [&](Walk walk) { return 3 * std::clamp(walk.first + walk.step * i, 0, 39); };
      for (int k = 0; k < 3; ++k) y[at(write) + k] = state[k] = x[at(read) + k] - state[k];
    }
    expect_result(text, arguments, y);
    EXPECT_EQ(evaluate(checked(text), arguments, 1), state);
    EXPECT_THAT(evaluate(checked(text), arguments, 2), ElementsAre(iterations));
    const auto executable = built(text);
    for (const int overwritten : {0, 2})
      EXPECT_EQ(check_call_in_place(*executable, checked(text), arguments, {overwritten, 1, -1}),
                "");
  }
}

/// Halves x until it is 1, unless it is not positive. For those the loop would never end.
constexpr const char* guarded = R"(func.func @main(%x: T<f32>) -> T<f32> {
  %zero = stablehlo.constant dense<0.0> : T<f32>
  %half = stablehlo.constant dense<0.5> : T<f32>
  %one = stablehlo.constant dense<1.0> : T<f32>
  %positive = stablehlo.compare GT, %x, %zero : (T<f32>, T<f32>) -> T<i1>
  %0 = "stablehlo.if"(%positive) ({
    %1 = stablehlo.while(%a = %x) : T<f32> cond {
      %more = stablehlo.compare NE, %a, %one : (T<f32>, T<f32>) -> T<i1>
      stablehlo.return %more : T<i1>
    } do {
      %b = stablehlo.multiply %a, %half : T<f32>
      stablehlo.return %b : T<f32>
    }
    stablehlo.return %1 : T<f32>
  }, { stablehlo.return %x : T<f32> }) : (T<i1>) -> T<f32>
  return %0 : T<f32> })";

TEST(Loops, OneInABranchThatIsNotTakenDoesNotRun) {
  expect_result(guarded, {scalar(F32, 64)}, {1});
  expect_result(guarded, {scalar(F32, -3)}, {-3});
}

TEST(Loops, OneOnScalarsMayHoldAnother) {
  const std::string text = R"(func.func @main(%x: T<i32>, %n: T<i32>) -> T<i32> {
    %zero = stablehlo.constant dense<0> : T<i32>
    %one = stablehlo.constant dense<1> : T<i32>
    %nine = stablehlo.constant dense<9> : T<i32>
    %0:2 = stablehlo.while(%i = %zero, %a = %x) : T<i32>, T<i32> cond {
      %more = stablehlo.compare LT, %i, %n : (T<i32>, T<i32>) -> T<i1>
      stablehlo.return %more : T<i1>
    } do {
      %square = stablehlo.multiply %a, %a : T<i32>
      %small = stablehlo.while(%b = %square) : T<i32> cond {
        %large = stablehlo.compare GT, %b, %nine : (T<i32>, T<i32>) -> T<i1>
        stablehlo.return %large : T<i1>
      } do {
        %half = stablehlo.shift_right_logical %b, %one : T<i32>
        stablehlo.return %half : T<i32>
      }
      %j = stablehlo.add %i, %one : T<i32>
      stablehlo.return %j, %small : T<i32>, T<i32>
    }
    return %0#1 : T<i32> })";
  // 25 is halved to 6, and 36 to 9.
  expect_result(text, {scalar(I32, 5), scalar(I32, 2)}, {9});
}

TEST(Loops, ARecurrenceMayReadAnUnrankedValue) {
  std::string text = with(with(recurrence, "READ", "%i"), "WRITE", "%i");
  text = with(text, "%y: T<40x3xi32>)", "%y: T<40x3xi32>, %u: T<*xi32>)");
  text = with(text, "stablehlo.subtract %row, %a : T<3xi32>",
              "\"stablehlo.add\"(%a, %u) : (T<3xi32>, T<*xi32>) -> T<3xi32>");
  expect_result(
      text,
      {counting(I32, {40, 3}), list(I32, {0, 0, 1}), counting(I32, {40, 3}), list(I32, {1, 2, 3})},
      {40, 80, 121}, 1);
}

TEST(Loops, TheReferenceEvaluatorGivesUpOnAnEndlessOne) {
  EXPECT_THROW(evaluate(checked(guarded), {scalar(F32, 3)}), TooMuchWork);
}

/// Adds its reverse to a vector %n times, and checks each time that one element is not %forbidden.
constexpr const char* mirroring =
    R"(func.func @main(%x: T<?xi32>, %n: T<i64>, %forbidden: T<i32>) -> T<?xi32> {
  %zero = stablehlo.constant dense<0> : T<i64>
  %one = stablehlo.constant dense<1> : T<i64>
  %0:2 = stablehlo.while(%i = %zero, %a = %x) : T<i64>, T<?xi32> cond {
    %more = stablehlo.compare LT, %i, %n : (T<i64>, T<i64>) -> T<i1>
    stablehlo.return %more : T<i1>
  } do {
    %head = stablehlo.dynamic_slice %a, %i, sizes = [1] : (T<?xi32>, T<i64>) -> T<1xi32>
    %first = stablehlo.reshape %head : (T<1xi32>) -> T<i32>
    %fine = stablehlo.compare NE, %first, %forbidden : (T<i32>, T<i32>) -> T<i1>
    stablehlo.custom_call @shape_assertion(%fine) {error_message = "a forbidden value"} : (T<i1>) -> ()
    %back = stablehlo.reverse %a, dims = [0] : T<?xi32>
    %next = stablehlo.add %a, %back : T<?xi32>
    %j = stablehlo.add %i, %one : T<i64>
    stablehlo.return %j, %next : T<i64>, T<?xi32>
  }
  return %0#1 : T<?xi32> })";

TEST(Loops, AnAssertionIsCheckedInEachIteration) {
  for (const char* const target : {"host", "cuda"}) {
    const auto executable = built(mirroring, target);
    const auto run = [&](int iterations) {
      return executable->run({list(I32, {1, 2, 3}), scalar(I64, iterations), scalar(I32, 8)});
    };
    EXPECT_THAT(values_of(run(2)[0]), ElementsAre(8, 8, 8));
    EXPECT_THAT(refusal([&] { run(3); }), HasSubstr("a forbidden value"));
  }
}

/// Gives the status.
int call_with(Executable& executable, const std::vector<Tensor>& arguments, stride0_options options,
              std::vector<Tensor>& results) {
  TensorList tensors(arguments);
  for (const Shape& shape : result_shapes(executable.function(), tensors))
    tensors.add(results.emplace_back(I32, shape));
  options.size = sizeof options;
  options.threads = executable.threads;
  executable.prepare(tensors.data());
  return stride0_call(&executable.function(), &options, tensors.data());
}

TEST(Loops, AnotherThreadCanCancelOneThatWouldNotEnd) {
  const std::string elementwise = with(with(doubling, "LIMIT", "%n"), "%i, %one", "%i, %zero");
  for (const int64_t length : {3, 1'000'000}) {
    const Tensor zeros = tensor_of(I32, {length}, Numbers(length));
    const std::pair<std::string, std::vector<Tensor>> calls[] = {
        {mirroring, {zeros, scalar(I64, 1e18), scalar(I32, 1)}},
        {elementwise, {zeros, zeros, scalar(I32, 1)}}};
    for (const auto& [text, arguments] : calls) {
      const auto executable = built(text);
      volatile int cancel = 1;
      std::vector<Tensor> results;
      EXPECT_EQ(call_with(*executable, arguments, {.cancel = &cancel}, results),
                runtime::Cancelled);
      cancel = 0;
      const std::jthread canceller([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        cancel = 1;
      });
      EXPECT_EQ(call_with(*executable, arguments, {.cancel = &cancel}, results),
                runtime::Cancelled);
      EXPECT_THAT(stride0_last_error(), HasSubstr("cancelled"));
    }
  }
}

TEST(Loops, AHostsThreadsAreAskedForOnceAndMayRunOneAfterAnother) {
  struct Host {
    bool is_serial;
    int requests = 0;
  };
  const auto parallel_for = [](void* context, int64_t count, void (*task)(void*, int64_t),
                               void* closure) {
    Host& host = *static_cast<Host*>(context);
    ++host.requests;
    std::vector<std::jthread> threads;
    for (int64_t i = count; i-- > 0;)
      host.is_serial ? task(closure, i) : void(threads.emplace_back(task, closure, i));
  };
  const auto executable = built(mirroring);
  executable->threads = 3;
  const std::vector arguments = {counting(I32, {500'000}), scalar(I64, 9), scalar(I32, 0)};
  for (Host host : {Host{true}, Host{false}}) {
    std::vector<Tensor> results;
    EXPECT_EQ(call_with(*executable, arguments,
                        {.parallel_for = parallel_for, .parallel_context = &host}, results),
              0);
    EXPECT_THAT(values_of(results[0]), ::testing::Each(500'001 << 8));
    EXPECT_EQ(host.requests, 1);
  }
}

TEST(Loops, MistakesAreNamed) {
  const std::string text = with(doubling, "LIMIT", "%n");
  EXPECT_THAT(error_of(with(text, "return %more : T<i1>", "return %i : T<i32>")),
              HasSubstr("its condition must give one i1"));
  EXPECT_THAT(error_of(with(text, "%j, %next, %b : T<i32>, T<?xi32>,", "%j, %b : T<i32>,")),
              HasSubstr("its body gives 2 values, but takes 3"));
  const std::string growing =
      with(text, "stablehlo.add %twice, %b : T<?xi32>",
           "stablehlo.concatenate %a, %b, dim = 0 : (T<?xi32>, T<?xi32>) -> T<?xi32>");
  EXPECT_THAT(
      refusal([&] { built(growing)->run({list(I32, {1}), list(I32, {1, 2}), scalar(I32, 1)}); }),
      HasSubstr("its body changes the shape of value 1 from [1] to [3]"));
}

}  // namespace
}  // namespace stride0
