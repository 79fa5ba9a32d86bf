// What GPU kernels cost, as the stand-in counts it, and that they give the CPU's bits at sizes that
// take all their passes.
#include <dlfcn.h>

#include <cstring>

#include "tests/cuda/counts.h"
#include "tests/gpu_modules.h"
#include "tests/module_text.h"

namespace stride0 {
namespace {

using namespace module_text;
using stand_in::Counts;

template <typename... Arguments>
void driver(const char* entry, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  EXPECT_EQ(reinterpret_cast<int (*)(Arguments...)>(dlsym(library, entry))(arguments...), 0)
      << entry;
}

Counts take_counts() {
  Counts counts{};
  driver("cuInit", 0);
  driver("standInTakeCounts", &counts, nullptr);
  return counts;
}

/// Device 1 has compute capability 7.0, no pools, and less shared memory.
class OnDevice {
 public:
  explicit OnDevice(int device) {
    void* context = nullptr;
    driver("cuInit", 0);
    driver("cuDevicePrimaryCtxRetain", &context, device);
    driver("cuCtxPushCurrent_v2", context);
  }
  ~OnDevice() { driver("cuCtxPopCurrent_v2", nullptr); }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
};

class Function {
 public:
  explicit Function(const std::string& module, const char* target = "cuda")
      : module_(module),
        gpu_(compile_text(gpu_module(module), {{Target::parse(target)}})),
        cpu_(compile_text(gpu_module(module), {.most_variants = 0})) {}

  /// Indices are spread over a little more than the first argument's rows.
  Counts run(const std::string& shapes, bool has_any_values = false) {
    Random random(shapes.size());
    const Signature& signature = cpu_->build().program.signature;
    std::vector<Tensor> arguments;
    for (const ArgumentShape& argument : parse_shapes(shapes)) {
      const Element type = signature.arguments[arguments.size()].element;
      const Tensor& own = arguments.emplace_back(
          (has_any_values ? random_tensor : mild_tensor)(type, argument.shape, random));
      if (type != I32 || arguments.size() != (module_.starts_with("scattered") ? 2 : 3)) continue;
      for (int64_t i = 0; i < own.count(); ++i)
        own.set(i, {encode_integer(I32, random() % (arguments[0].shape()[0] + 2) - 1)});
    }
    first_bytes = static_cast<double>(arguments[0].bytes().size());
    take_counts();
    const std::vector<Tensor> results = gpu_->run(arguments);
    const Counts counts = take_counts();
    const std::vector<Tensor> expected = cpu_->run(arguments);
    for (size_t i = 0; i < results.size(); ++i)
      EXPECT_EQ(
          difference(results[i], expected[i], Target::parse("host").level == runtime::Baseline), "")
          << module_ << " " << shapes;
    return counts;
  }

  /// How often the kernels load the first argument, if they load little else.
  [[nodiscard]] double reads(const Counts& counts) const {
    return static_cast<double>(counts.loaded_bytes) / first_bytes;
  }

  double first_bytes = 0;

 private:
  std::string module_;
  std::unique_ptr<Executable> gpu_;
  std::unique_ptr<Executable> cpu_;
};

TEST(GpuCounts, ARegionIsOneLaunch) {
  for (const auto& [module, shapes] : {std::pair{"reduce/softmax", "100x1000"},
                                       {"reduce/softmax", "1x8192"},
                                       {"reduce/softmax", "2x50257"},
                                       {"reduce/masked_softmax", "2x3x50x50,2x1x1x50"},
                                       {"reduce/layer_norm", "7x768,768,768"},
                                       {"reduce/layer_norm", "3x12288,12288,12288"},
                                       {"reduce/add_rms_norm_bf16", "7x4096,7x4096,4096"},
                                       {"reduce/batch_norm_training", "9x4x14x14,4,4"},
                                       {"reduce/unit_vectors", "1000x3"},
                                       {"reduce_more/group_norm", "2x64x7x9,64,64"},
                                       {"reduce_more/group_norm", "1x32x60x60,32,32"},
                                       {"reduce_more/cosine_similarity", "2x16384,2x16384"},
                                       {"reduce_more/log_softmax_channels", "2x21x30x30"},
                                       {"reduce_more/matrix_vector", "2000x1100,1100"},
                                       {"reduce_more/max_pool", "1x3x70x90"},
                                       {"wide/concatenate_channels", "99x24,99x8,99x3"},
                                       {"wide/heat_step", "50x70"},
                                       {"dense_layer", "70x300,300x90,90"},
                                       {"blurred", "150x170"}})
    EXPECT_EQ(Function(module).run(shapes).kernels, 1) << module << " " << shapes;
}

TEST(GpuCounts, ALongRowIsReadAtMostTwice) {
  Function softmax("reduce/softmax");
  const Counts kept = softmax.run("1x49152");
  EXPECT_EQ(softmax.reads(kept), 1);
  const Counts counts = softmax.run("100x128256");
  EXPECT_EQ(counts.kernels, 1);
  EXPECT_LE(softmax.reads(counts), 2);
  EXPECT_EQ(counts.bytes_by_width[4], counts.loaded_bytes + counts.stored_bytes);
}

TEST(GpuCounts, ALongScanTakesThreeLaunchesAndTwoReads) {
  for (const char* const module : {"reduce_more/running_sum", "reduce_more/running_sum:f64"}) {
    Function scan(module);
    for (const char* const shapes : {"1x2500000", "3x70001"}) {
      const Counts counts = scan.run(shapes);
      EXPECT_EQ(counts.kernels, 3);
      EXPECT_LE(counts.bytes_by_width[4] + counts.bytes_by_width[2] + counts.bytes_by_width[3],
                3.3 * scan.first_bytes);
    }
    EXPECT_EQ(scan.run("100x9000").kernels, 1);
  }
}

TEST(GpuCounts, AScatterCostsWhatItsUpdatesDo) {
  for (const char* const module : {"scattered_sum", "scattered_sum:i32"}) {
    Function scatter(module);
    const auto each = [&](int64_t count) {
      return static_cast<double>(scatter.run(str("3000,", count, "x1,", count)).instructions) /
             static_cast<double>(count);
    };
    EXPECT_LT(each(160'000), 2 * each(10'000)) << module;
  }
  for (const char* const module :
       {"scattered_sum:i32", "scattered_minimum:i32", "scattered_minimum:ui32",
        "scattered_minimum:i64", "scattered_xor:ui64"})
    EXPECT_LE(Function(module).run("50,9000x1,9000", true).kernels, 2) << module;
}

TEST(GpuCounts, NoLoopOfAKnownLengthWaitsForItsConditions) {
  Function loop("centring");
  EXPECT_LE(loop.run("1000").kernels, 4)
      << "one for the whole loop, and those that copy its states";
  const Counts large = loop.run("5000");
  EXPECT_GT(large.kernels, 100);
  EXPECT_EQ(large.copies, 2) << "the argument and the result";
}

TEST(GpuCounts, ATileLoadsLittleForEachProduct) {
  const Counts counts = Function("product").run("1280x64,64x1280");
  constexpr double products = 1280.0 * 64 * 1280;
  EXPECT_LT(counts.loaded_bytes, products / 15);
  EXPECT_LT(counts.instructions, 1.6 * products);
}

struct Calls {
  const char* module;
  const char* shapes;
};

constexpr Calls larger_calls[] = {
    {"product",
     "130x700,700x140 20x9000,9000x17 64x1100,1100x64 2x3000,3000x70 70x257,257x3 1x1,1x99"},
    {"product:f64", "66x300,300x70 3x2100,2100x40"},
    {"product:bf16", "66x300,300x72 1x600,600x40"},
    {"crossed_product", "300x68,72x300 77x33,45x77"},
    {"channels_last", "2x9x11x40,3x3x40x24 1x5x5x3,3x3x3x20"},
    {"channels_first", "2x40x9x10,20x40x3x3"},
    {"scattered_sum", "1,5000x1,5000 4000,4100x1,4100 7,17x1,17"},
    {"scattered_minimum:f16", "30,2500x1,2500"},
    {"indexed/segment_sum", "9x8,2100x8,2100 90x3,333x3,333"},
    {"sorted", "1x20000 3x2049 1000x9 2x1"},
    {"sorted:f64", "2x3000"},
    {"top_5", "2x9000 9x5 3x300"},
    {"top_3000", "1x15000 1x3000"},
    {"lu", "1x101x13 1x21x75 2x70x70 5x19x19 2x1x1 0x3x3"},
    {"lu:complex<f32>", "1x41x39"},
    {"least_squares", "90x70,70x40 9x5,5x1"},
    {"centring", "0 1 31 77 4500"},
    {"reduce/cross_entropy", "2x20011,2x1"},
    {"reduce/nearest_centre", "2x3,17000x3"},
    {"reduce/add_rms_norm_bf16", "1x60000,1x60000,60000"},
};

TEST(SameBits, LargerCallsOnEachGpu) {
  for (const auto& [module, calls] : larger_calls) {
    const std::vector<std::string> shapes = split(calls, ' ');
    Function cuda(module);
    for (const std::string& own : shapes) cuda.run(own);
    const OnDevice older(1);
    cuda.run(shapes[0]);
  }
}

TEST(SameBits, LargerCallsOnOpenCl) {
  for (const auto& [module, calls] : larger_calls)
    if (std::strchr(module, ':') == nullptr) Function(module, "opencl").run(split(calls, ' ')[0]);
  Function("scattered_minimum:i32", "opencl").run("50,900x1,900", true);
  Function("reduce_more/running_sum", "opencl").run("1x30000");
}

TEST(Gpu, SpecialValuesSurviveEachArchitecture) {
  for (const int device : {0, 1}) {
    const OnDevice current(device);
    for (const auto& [module, shapes] : {std::pair{"workloads/swiglu_bf16", "9x512,9x512,512"},
                                         {"reduce_more/max_pool", "1x2x40x40"},
                                         {"reduce/softmax", "400x3"},
                                         {"product", "20x3,3x30"},
                                         {"lu", "9x6x6"},
                                         {"top_5", "9x40"}})
      Function(module).run(shapes, true);
  }
}

/// Their f32 steps are cheaper than f32's own.
TEST(Gpu, HalvesDivideAndExponentiateAsOnTheCpu) {
  constexpr int64_t count = 1 << 20;
  const std::vector<Tensor> arguments = {Tensor(F16, {count}), Tensor(F16, {count})};
  Random random(1);
  for (int64_t i = 0; i < count; ++i) {
    // Half are powers of two, which make ties among the subnormals.
    arguments[0].set(i, {static_cast<uint64_t>(i) & 0xFFFF});
    arguments[1].set(i, {random() & (i % 2 == 0 ? 0xFFFF : 0xFC00)});
  }
  const auto gives = [&](const std::string& ops, const char* target) {
    const std::string text = str("func.func @main(%a: T<?xf16>, %b: T<?xf16>) -> T<?xf16> {\n", ops,
                                 "\nreturn %0 : T<?xf16>\n}");
    return compile_text(with(text, "T<", "tensor<"), {{Target::parse(target)}})->run(arguments)[0];
  };
  const std::string quotient = "%0 = stablehlo.divide %a, %b : T<?xf16>";
  EXPECT_EQ(difference(gives(quotient, "cuda"), gives(quotient, "host")), "");
  const Tensor through_f32 = gives(R"(%w = stablehlo.convert %a : (T<?xf16>) -> T<?xf32>
    %e = stablehlo.exponential %w : T<?xf32>
    %0 = stablehlo.convert %e : (T<?xf32>) -> T<?xf16>)",
                                   "cuda");
  EXPECT_EQ(difference(gives("%0 = stablehlo.exponential %a : T<?xf16>", "cuda"), through_f32), "");
}

}  // namespace
}  // namespace stride0
