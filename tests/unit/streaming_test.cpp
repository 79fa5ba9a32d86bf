// Each processor's rules for streaming, on whichever one runs the tests.
#include "autotune/problems/problem.h"
#include "runtime/cpu/copy.h"
#include "tests/random_module.h"

namespace stride0 {
namespace {

using runtime::Streaming;

struct Kind {
  const char* name;
  int family;
  int model;
  Streaming usual;
  Streaming ragged;
  bool bursts_transposes = false;
  friend std::ostream& operator<<(std::ostream& out, const Kind& kind) { return out << kind.name; }
};

class Streams : public ::testing::TestWithParam<Kind> {
 protected:
  void SetUp() override {
    if (!runtime::can_stream) GTEST_SKIP();
    assume_cache(64 << 10);
  }
  void TearDown() override { runtime::assume_machine(real_); }

  void assume_cache(int64_t bytes) const {
    runtime::assume_machine(
        {real_.level, real_.threads, bytes, GetParam().family, GetParam().model});
  }

  /// How the last step writes its result. Also checks the values.
  static Streaming way_of(const std::string& text, const std::string& shapes,
                          const Winners& winners = {}) {
    const auto executable = compile_text(text, {.winners = winners});
    const std::vector arguments = make_arguments(executable->function(), parse_shapes(shapes));
    EXPECT_EQ(check_call(*executable, import_text(text), arguments, true), "") << shapes;
    TensorList tensors(arguments);
    for (const Tensor& result : executable->run(arguments)) tensors.add(result);
    const OwnedPlan plan(executable->function(), tensors.data(), runtime::Goal::Launch);
    const runtime::Tiling& tiling = plan.steps().back()->tiling;
    if (!tiling.stream) return Streaming::Off;
    return tiling.bursts ? Streaming::Bursts : Streaming::Paced;
  }

 private:
  runtime::Machine real_ = runtime::machine();
};

TEST_P(Streams, RowsOnlyBeyondTheCache) {
  const std::string text = workload_text("row_bias");
  EXPECT_EQ(way_of(text, "7x256,256"), Streaming::Off);
  EXPECT_EQ(way_of(text, "70x256,256"), GetParam().usual);
  EXPECT_EQ(way_of(text, "70x251,251"), GetParam().ragged);
}

TEST_P(Streams, ADatabasesSettingsGoBeforeTheShippedOnes) {
  const auto way_with = [](int model) {
    const std::string processor = str("Some CPU (", GetParam().family, "/", model, ")");
    const Database database{{{{"processor", "processor", "any", "any", processor},
                              "any",
                              "processor ragged=off stream=bursts",
                              "winner"}}};
    return way_of(workload_text("row_bias"), "70x256,256", Winners(database, {}, ""));
  };
  EXPECT_EQ(way_with(GetParam().model), Streaming::Bursts);
  EXPECT_EQ(way_with(GetParam().model + 1), GetParam().usual);
}

TEST_P(Streams, Transposes) {
  const std::string text = workload_text("transpose", "wide");
  const Kind& ways = GetParam();
  EXPECT_EQ(way_of(text, "2048x64"), ways.bursts_transposes ? Streaming::Bursts : ways.usual);
  // Other tiles would leave too many cache lines partly written.
  EXPECT_EQ(way_of(text, "2051x64"), ways.bursts_transposes ? Streaming::Bursts : Streaming::Off);
}

TEST_P(Streams, LookUpsOnlyInATableThatFitsTheCache) {
  const std::string text = workload_text("embedding", "indexed");
  EXPECT_EQ(way_of(text, "20x256,4x20,20x256"), GetParam().usual);
  EXPECT_EQ(way_of(text, "200x256,4x20,20x256"), Streaming::Off);
}

TEST_P(Streams, RandomFunctionsWithoutACache) {
  assume_cache(0);
  for (const int seed : seeds_of_group(0, 24)) {
    Random random(seed);
    const RandomModule module(random, {seed % 3 == 1, seed % 3 == 2});
    EXPECT_EQ(check_call(*compile_text(module.text), import_text(module.text), module.arguments,
                         seed % 2 == 0),
              "")
        << "seed " << seed << "\n"
        << module.text;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Processors, Streams,
    ::testing::Values(Kind{"Skylake", 6, 85, Streaming::Off, Streaming::Off},
                      Kind{"IceLake", 6, 106, Streaming::Paced, Streaming::Paced, true},
                      Kind{"EarlyZen", 23, 49, Streaming::Bursts, Streaming::Bursts},
                      Kind{"Zen3", 25, 1, Streaming::Paced, Streaming::Off},
                      Kind{"Zen4", 25, 17, Streaming::Paced, Streaming::Bursts},
                      Kind{"Unknown", 99, 1, Streaming::Paced, Streaming::Paced}),
    ::testing::PrintToStringParamName());

}  // namespace
}  // namespace stride0
