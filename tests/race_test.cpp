// The runtime under ThreadSanitizer, with a hand-written kernel so that its accesses are seen too.
#include <HalideRuntime.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <thread>

#include "runtime/opcode.h"
#include "runtime/pattern.h"
#include "runtime/tables.h"

namespace stride0::runtime {
namespace {

int add_one(void** buffers) {
  const auto& input = *static_cast<halide_buffer_t*>(buffers[0]);
  const auto& output = *static_cast<halide_buffer_t*>(buffers[1]);
  const auto* const from = reinterpret_cast<const int*>(input.host);
  std::transform(from, from + output.dim[0].extent, reinterpret_cast<int*>(output.host),
                 [](int x) { return x + 1; });
  return 0;
}

constexpr Access anything[] = {{Along::Any, Across::Any}, {Along::Any, Across::Any}};
constexpr stride0_variant variant{
    .code = add_one,
    .serves = {.access = anything, .size_class = AnySize},
    .needs = {.path = Blocks, .rank = 1, .columns = 1, .rows = 1, .planes = 1},
    .launch = {.threads = On}};
constexpr stride0_kernel kernel{
    .inputs = 1, .outputs = 1, .cost = 1, .variants = &variant, .variant_count = 1};
constexpr stride0_parameter parameters[] = {{kDLInt, 32, 1, 0}, {kDLInt, 32, 1, 0}};
constexpr int64_t pool[] = {0, 0, 1};
constexpr stride0_instruction instructions[] = {
    {Opcode::ArgumentShape, -1, 0, 0, 0}, {Opcode::Constant, -1, 0, 1, 0},
    {Opcode::ArgumentView, -1, 0, 0, 0},  {Opcode::ScratchView, -1, 0, 1, 4},
    {Opcode::ResultView, -1, 1, 2, 0},    {Opcode::Stage, -1, 0, 0, 0},
    {Opcode::Stage, -1, 0, 0, 1}};
/// Adds two, through scratch memory.
constexpr Stage stages[] = {{.read_count = 1, .write_count = 1, .reads = {2}, .writes = {3}},
                            {.read_count = 1, .write_count = 1, .reads = {3}, .writes = {4}}};
constexpr stride0_function function{.name = "add_two",
                                    .arguments = 1,
                                    .results = 1,
                                    .parameters = parameters,
                                    .instructions = instructions,
                                    .instruction_count = std::size(instructions),
                                    .pool = pool,
                                    .stages = stages,
                                    .kernels = &kernel,
                                    .kernel_count = 1};

void call_many_times(int self) {
  for (int turn = 0; turn < 100; ++turn) {
    // The long calls run as a group, whose tasks share local memory.
    int64_t extent = turn % 50 == 0 ? 600'000 : 5000 + (turn % 2 == 0 ? turn : turn % 7);
    int64_t wrong_extent = self;
    std::vector<int> input(extent);
    std::vector<int> output(extent);
    std::iota(input.begin(), input.end(), self);
    const DLTensor from{input.data(), {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &extent, nullptr, 0};
    DLTensor to{output.data(), {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &extent, nullptr, 0};
    const DLTensor* const tensors[] = {&from, &to};
    const stride0_options options{sizeof options, 2 + turn % 3};
    ASSERT_EQ(stride0_call(&function, &options, tensors), 0) << stride0_last_error();
    ASSERT_TRUE(std::ranges::equal(input, output, [](int x, int y) { return y == x + 2; }));
    to.shape = &wrong_extent;
    ASSERT_EQ(stride0_call(&function, &options, tensors), 1);
    ASSERT_TRUE(
        std::string_view(stride0_last_error()).ends_with("but has [" + std::to_string(self) + "]"));
  }
}

TEST(Races, SixteenCallersShareThePoolAndThePlans) {
  std::vector<std::jthread> threads(16);
  for (int i = 0; i < 16; ++i) threads[i] = std::jthread(call_many_times, i);
}

}  // namespace
}  // namespace stride0::runtime
