// Random stencils and siblings against the reference evaluator. STRIDE0_SEEDS=N runs more.
#include "runtime/plan/region.h"
#include "tests/random_module.h"
#include "tests/random_stencil.h"

namespace stride0 {
namespace {

/// Plans as for a core with so small a cache that rows of small tensors slide too.
class SmallCache {
 public:
  explicit SmallCache(int64_t bytes) {
    runtime::Machine machine = real_;
    machine.core_cache_bytes = bytes;
    runtime::assume_machine(machine);
  }
  ~SmallCache() { runtime::assume_machine(real_); }
  SmallCache(const SmallCache&) = delete;
  SmallCache& operator=(const SmallCache&) = delete;

 private:
  runtime::Machine real_ = runtime::machine();
};

/// Whether rows slid, on several threads.
bool check_seed(int seed, const char* target) {
  SCOPED_TRACE(str("seed ", seed, " on ", target));
  Random random(seed);
  const RandomStencil stencil(random);
  const SmallCache cache(2048 << random() % 4);
  BuildOptions options{.targets = {Target::parse(target)}, .most_variants = 0};
  if (seed % 2 == 0) options.shapes = {CallShapes(2, ArgumentShape{stencil.arguments[0].shape()})};
  FusionKnobs knobs{.store = seed % 3 == 0 ? FusionKnobs::IfCostly : FusionKnobs::Always,
                    .for_gpu = options.targets[0].is_gpu()};
  if (seed % 5 == 0) knobs.inner = runtime::InnerValues::Tiles;
  Build build = plan_build(lower(stencil.graph, knobs), options);
  Executable executable(std::move(build));
  executable.threads = 1 + static_cast<int>(random() % 4);

  const auto& [graph, arguments] = std::tie(stencil.graph, stencil.arguments);
  EXPECT_EQ(check_call(executable, graph, arguments, seed % 4 < 2), "");
  EXPECT_EQ(check_call(executable, graph, arguments, seed % 4 >= 2,
                       [&](const Shape& shape) { return random_strides(shape, random); }),
            "")
      << "with strides";

  TensorList tensors(arguments);
  std::vector<int> targets;
  for (const Shape& shape : result_shapes(executable.function(), tensors)) {
    const bool fits = shape == arguments[0].shape() && targets.size() < arguments.size();
    targets.push_back(fits ? static_cast<int>(targets.size()) : -1);
    tensors.add(Tensor(arguments[0].element(), shape));
  }
  if (std::ranges::max(targets) >= 0)
    EXPECT_EQ(check_call_in_place(executable, graph, arguments, targets), "") << "in place";

  const OwnedPlan plan(executable.function(), tensors.data(), runtime::Goal::Launch,
                       executable.threads);
  return std::ranges::any_of(plan.steps(), [](const runtime::Step* step) {
    const runtime::Region* region = step->region;
    return region != nullptr && region->sweep != nullptr && region->tasks > 1 &&
           std::ranges::any_of(region->sweep->windows, &runtime::Window::carries);
  });
}

class Stencils : public ::testing::TestWithParam<int> {};

TEST_P(Stencils, AgreeWithTheReference) {
  for (const int seed : seeds_of_group(GetParam(), 48)) {
    EXPECT_NO_THROW(check_seed(seed, "host")) << "seed " << seed;
    if (seed % 6 < 2) EXPECT_NO_THROW(check_seed(seed, "cuda")) << "seed " << seed;
  }
}

TEST(RandomStencils, SlideOnSeveralThreads) {
  EXPECT_TRUE(std::ranges::any_of(std::views::iota(48, 96),
                                  [](int seed) { return check_seed(seed, "host"); }));
}

INSTANTIATE_TEST_SUITE_P(Seeds, Stencils, ::testing::Range(0, seed_groups));

}  // namespace
}  // namespace stride0
