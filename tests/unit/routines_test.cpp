// Random loops and branches against the reference evaluator. STRIDE0_SEEDS=N runs more.
#include "graph/reference/reference.h"
#include "tests/random_loop.h"
#include "tests/random_module.h"

namespace stride0 {
namespace {

/// False if the reference evaluator would take too long.
bool check_seed(int seed, const char* target) try {
  SCOPED_TRACE(str("seed ", seed, " on ", target));
  Random random(seed);
  const RandomLoop loop(random);
  BuildOptions options{.targets = {Target::parse(target)}, .most_variants = 0};
  const FusionKnobs knobs{.inlines = seed % 4 == 0 ? FusionKnobs::Tiny : FusionKnobs::Small,
                          .for_gpu = options.targets[0].is_gpu()};
  Executable executable(plan_build(lower(loop.graph, knobs), options));
  executable.threads = 1 + static_cast<int>(random() % 3);

  EXPECT_EQ(check_call(executable, loop.graph, loop.arguments, seed % 4 < 2), "");
  EXPECT_EQ(check_call(executable, loop.graph, loop.arguments, seed % 4 >= 2,
                       [&](const Shape& shape) { return random_strides(shape, random); }),
            "")
      << "with strides";
  EXPECT_EQ(check_call_in_place(executable, loop.graph, loop.arguments, {0, 1, 2}), "")
      << "in place";
  return true;
} catch (const TooMuchWork&) {
  return false;
}

class Routines : public ::testing::TestWithParam<int> {};

TEST_P(Routines, AgreeWithTheReference) {
  int balance = 0;
  for (const int seed : seeds_of_group(GetParam(), 96)) {
    EXPECT_NO_THROW(balance += check_seed(seed, "host") ? 1 : -1) << "seed " << seed;
    if (seed % 3 == 0) EXPECT_NO_THROW(check_seed(seed, "cuda")) << "seed " << seed;
  }
  EXPECT_GE(balance, 0) << "most were too long to compare";
}

INSTANTIATE_TEST_SUITE_P(Seeds, Routines, ::testing::Range(0, seed_groups));

}  // namespace
}  // namespace stride0
