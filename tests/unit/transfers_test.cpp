// Calls too large for the cache, whose loops fetch and stream on the side.
#include "runtime/abi/transfers.h"

#include <cstring>

#include "autotune/problems/problem.h"
#include "runtime/cpu/copy.h"
#include "tests/support.h"

namespace stride0 {
namespace {

constexpr int64_t batch = 37;

/// Repeats a tensor whose first axis is the batch.
Tensor repeated(const Tensor& tensor, int64_t times) {
  Shape shape = tensor.shape();
  if (shape.empty() || shape[0] != batch) return tensor;
  shape[0] *= times;
  const Tensor all(tensor.element(), shape);
  for (int64_t i = 0; i < times; ++i)
    std::ranges::copy(tensor.bytes(), &all.bytes()[i * tensor.bytes().size()]);
  return all;
}

struct Case {
  const char* suite;
  const char* name;
  const char* shapes;
  const char* schedule;
  friend std::ostream& operator<<(std::ostream& out, const Case& c) {
    return out << c.name << (std::string_view(c.schedule).ends_with("bursts") ? "_in_bursts" : "");
  }
};

class Transfers : public ::testing::TestWithParam<Case> {};

TEST_P(Transfers, GiveTheBitsOfACallWithinTheCache) {
  const auto executable = compile_text(workload_text(GetParam().name, GetParam().suite),
                                       {.schedule = GetParam().schedule});
  const std::vector arguments =
      make_arguments(executable->function(), parse_shapes(GetParam().shapes));
  const std::vector results = executable->run(arguments);
  const int64_t times = 2 * runtime::machine().cache_bytes /
                            (std::ssize(arguments[0].bytes()) + std::ssize(results[0].bytes())) +
                        3;

  // Each tensor ends at a guard page, and so starts in the middle of a cache line.
  std::vector<StridedTensor> tensors;
  tensors.reserve(arguments.size() + results.size());
  for (const Tensor& argument : arguments)
    tensors.emplace_back(repeated(argument, times), Shape{}, true);
  for (const Tensor& result : results)
    tensors.emplace_back(repeated(Tensor(result.element(), result.shape()), times), Shape{}, true);
  std::vector<const DLTensor*> pointers;
  pointers.reserve(tensors.size());
  for (StridedTensor& tensor : tensors) pointers.push_back(&tensor.dl());
  executable->call(pointers.data());

  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor expected = repeated(results[i], times);
    EXPECT_EQ(std::memcmp(runtime::first_element(*pointers[arguments.size() + i]),
                          expected.bytes().data(), expected.bytes().size()),
              0)
        << "result " << i;
  }
}

/// Stands between the runtime and each variant's code, and counts the transfers that the code runs.
class Watch {
 public:
  explicit Watch(const stride0_function& function) {
    current = this;
    [&]<size_t... Number>(std::index_sequence<Number...>) {
      const KernelCode stand_ins[] = {[](void* call, void* transfers) {
        return current->run(Number, call, static_cast<runtime::Transfers*>(transfers));
      }...};
      for (const stride0_kernel& kernel : std::span(function.kernels, function.kernel_count))
        for (const stride0_variant& variant : std::span(kernel.variants, kernel.variant_count))
          if (variant.code != nullptr)
            codes_.push_back(
                std::exchange(const_cast<KernelCode&>(variant.code), stand_ins[codes_.size()]));
    }(std::make_index_sequence<16>());
  }

  int64_t fetched = 0;  // bytes
  int64_t streamed = 0;

 private:
  int run(size_t number, void* call, runtime::Transfers* transfers) {
    const KernelCode code = codes_[number];
    if (transfers == nullptr) return code(call, nullptr);
    const auto done = [](const runtime::TransferQueue& own) {
      return std::min(own.taken, own.count);
    };
    const runtime::Transfers before = *transfers;
    const int status = code(call, transfers);
    fetched += (done(transfers->fetches) - done(before.fetches)) * runtime::transfer_bytes;
    for (int64_t i = done(before.stores); i < done(transfers->stores); ++i) {
      const auto [from, to] =
          static_cast<const runtime::StreamingStore*>(transfers->stores.list)[i];
      if (std::memcmp(from, to, runtime::transfer_bytes) == 0) streamed += runtime::transfer_bytes;
    }
    return status;
  }

  static inline Watch* current = nullptr;
  std::vector<KernelCode> codes_;
};

TEST(TransferList, IsWorkedThroughByTheKernels) {
  const auto executable =
      compile_text(workload_text("softmax", "reduce"), {.schedule = "rows stream=on"});
  executable->threads = 1;
  const int64_t rows = runtime::machine().cache_bytes / 4096;
  const std::vector arguments =
      make_arguments(executable->function(), parse_shapes(str(rows, "x1024")));
  executable->run(arguments);  // which compiles the variants
  Watch watch(executable->function());
  executable->run(arguments);
  const int64_t half = std::ssize(arguments[0].bytes()) / 2;
  EXPECT_GT(watch.fetched, half);
  if (runtime::can_stream) EXPECT_GT(watch.streamed, half);
}

TEST(TransferList, IsFoundThoughTheKernelNeverReadsItsFirstInput) {
  const std::string text = one_op("stablehlo.imag %a0", {"?xf32"}, "?xf32");
  Random random(1);
  for (const char* const schedule : {"rows", "rows stream=on"})
    EXPECT_EQ(check_call(*compile_text(text, {.schedule = schedule}), import_text(text),
                         {random_tensor(Element::F32, {9999}, random)}, true),
              "");
}

INSTANTIATE_TEST_SUITE_P(
    Workloads, Transfers,
    ::testing::Values(Case{"workloads", "row_bias", "37x701,701", "rows stream=on"},
                      Case{"workloads", "narrow_rows", "37x3,37x1", "short_rows stream=on"},
                      Case{"workloads", "rope", "37x3x9x64,9x32,9x32", "rows stream=on"},
                      Case{"workloads", "row_bias", "37x701,701", "rows stream=bursts"},
                      Case{"workloads", "rope", "37x3x9x64,9x32,9x32", "rows stream=bursts"},
                      Case{"reduce", "softmax", "37x1021", "rows stream=bursts"},
                      Case{"reduce", "layer_norm", "37x701,701,701", ""},
                      Case{"reduce", "softmax", "37x1021", "rows stream=on"},
                      Case{"reduce", "add_rms_norm_bf16", "37x3571,37x3571,3571", "rows stream=on"},
                      Case{"reduce", "unit_vectors", "37x3", "short_rows stream=on"},
                      Case{"reduce_more", "class_softmax", "37x21", "rows stream=on"},
                      Case{"reduce_more", "running_sum", "37x877", ""}),
    ::testing::PrintToStringParamName());

}  // namespace
}  // namespace stride0
