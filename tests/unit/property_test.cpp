// Random graphs, types, shapes, expansions and strides, against the reference evaluator.
// STRIDE0_SEEDS=N runs more of them.
#include "autotune/measure/trials.h"
#include "autotune/problems/subjects.h"
#include "tests/random_module.h"

namespace stride0 {
namespace {

using namespace std::string_view_literals;

/// Blocks and tasks of a few elements, so that small calls are cut as large ones would be.
void cut_finely(Build& build, Random& random) {
  for (std::vector<Variant>& variants : build.variants) {
    for (Variant& variant : variants) {
      if (!family_named(variant.schedule.family).reduces() && variant.schedule.family != "steps")
        continue;
      variant.schedule.block_bytes = 64 << random() % 8;
      variant.schedule.threads = runtime::On;
      variant.schedule.task_kib = 1 << random() % 10;
      if (variant.layout.path != runtime::Panels) continue;
      variant.schedule.block_bytes <<= random() % 8;
      variant.schedule.pack = static_cast<int>(random() % 3);
      variant.schedule.by_columns = static_cast<int>(random() % 3);
    }
  }
}

std::string shapes_of(const RandomModule& module) {
  return join(module.arguments, ",",
              [](const Tensor& tensor) { return to_string(tensor.shape()); });
}

void check_seed_with_reductions(int seed, const char* target, bool with_indexing = false,
                                bool with_products = false) {
  Random random(seed);
  const RandomModule module(random,
                            {!with_indexing || seed % 4 == 3, with_indexing, with_products});
  const std::string shapes = shapes_of(module);
  SCOPED_TRACE(str("seed ", seed, ", --target ", target, " --shapes ", shapes, "\n", module.text));
  const Graph graph = import_text(module.text);
  BuildOptions options{.targets = {Target::parse(target)},
                       .shapes = std::vector(seed % 2, parse_shapes(shapes))};
  const std::vector<FusionKnobs> knobs = FusionKnobs::all(options.targets[0].is_gpu());
  Program program = lower(graph, knobs[seed % 5 < 3 ? 0 : seed % knobs.size()]);
  if (std::ranges::count(program.gives_extents, true) > 0) options.shapes.clear();
  Build build = plan_build(std::move(program), options);
  if (seed % 8 != 0 && build.device == Device::Cpu) cut_finely(build, random);
  Executable executable(std::move(build));
  executable.threads = 1 + static_cast<int>(random() % 5);
  EXPECT_EQ(check_call(executable, graph, module.arguments, seed % 4 < 2), "");
  EXPECT_EQ(check_call(executable, graph, module.arguments, seed % 4 >= 2,
                       [&](const Shape& shape) { return random_strides(shape, random); }),
            "")
      << "with strides";

  std::vector<int> targets;
  for (const Shape& shape : result_shapes(executable.function(), TensorList(module.arguments))) {
    const Tensor& first = module.arguments[0];
    const bool fits = shape == first.shape() && std::ranges::count(targets, 0) == 0 &&
                      graph.signature.results[targets.size()].element == first.element();
    targets.push_back(fits ? 0 : -1);
  }
  if (std::ranges::count(targets, 0) > 0)
    EXPECT_EQ(check_call_in_place(executable, graph, module.arguments, targets), "") << "in place";
}

void check_seed(int seed, const char* target) {
  Random random(seed);
  const RandomModule module(random);
  const std::string shapes = shapes_of(module);
  SCOPED_TRACE(str("seed ", seed, ", --target ", target, " --shapes ", shapes, "\n", module.text));
  const Graph graph = import_text(module.text);
  // Specialised for these shapes half of the time; otherwise as a library would be.
  const auto executable = compile_text(
      module.text,
      {.targets = {Target::parse(target)}, .shapes = std::vector(seed % 2, parse_shapes(shapes))});
  EXPECT_EQ(check_call(*executable, graph, module.arguments, seed % 4 < 2), "");
  EXPECT_EQ(check_call(*executable, graph, module.arguments, seed % 4 >= 2,
                       [&](const Shape& shape) { return random_strides(shape, random); }),
            "")
      << "with strides";
}

class Property : public ::testing::TestWithParam<int> {};

TEST_P(Property, KernelsAgreeWithTheReference) {
  for (const int seed : seeds_of_group(GetParam())) check_seed(seed, "host");
}

TEST_P(Property, ReductionsAgreeWithTheReference) {
  for (const int seed : seeds_of_group(GetParam(), 80))
    EXPECT_NO_THROW(check_seed_with_reductions(seed, "host")) << "seed " << seed;
}

TEST_P(Property, IndexingAndLoopsAgreeWithTheReference) {
  for (const int seed : seeds_of_group(GetParam(), 48)) {
    EXPECT_NO_THROW(check_seed_with_reductions(seed, "host", true)) << "seed " << seed;
    if (seed % 3 == 0)
      EXPECT_NO_THROW(check_seed_with_reductions(seed, "cuda", true)) << "seed " << seed;
  }
}

TEST_P(Property, ProductsAndSolvesAgreeWithTheReference) {
  for (const int seed : seeds_of_group(GetParam(), 48)) {
    EXPECT_NO_THROW(check_seed_with_reductions(seed, "host", seed % 7 == 0, true))
        << "seed " << seed;
    if (seed % 3 == 0)
      EXPECT_NO_THROW(check_seed_with_reductions(seed, "cuda", false, true)) << "seed " << seed;
  }
}

TEST_P(Property, CudaKernelsAgreeWithTheReference) {
  for (const int seed : seeds_of_group(GetParam(), 80)) {
    EXPECT_NO_THROW(check_seed(seed, "cuda")) << "seed " << seed;
    EXPECT_NO_THROW(check_seed_with_reductions(seed, "cuda")) << "seed " << seed;
  }
}

/// A winner is used as a variant for its exact pattern, which no untuned library has.
TEST_P(Property, TheTunersCandidatesAreRight) {
  for (const int seed : seeds_of_group(GetParam(), 16)) {
    Random random(seed);
    const RandomModule module(random, {seed % 4 != 0, seed % 4 == 0, seed % 4 == 1});
    const std::string shapes = shapes_of(module);
    SCOPED_TRACE(str("seed ", seed, ", --shapes ", shapes, "\n", module.text));
    Subjects subjects(Target::parse("host"));
    subjects.add("random", import_text(module.text), {parse_shapes(shapes)});
    for (TuningProblem& problem : subjects.problems()) {
      subjects.add_candidates(problem);
      subjects.add_samples(problem);
      subjects.add_validation_shapes(problem);
      const auto candidate = static_cast<int>(random() % problem.candidates.size());
      const auto call = static_cast<int>(seed % 2 == 0 ? 0 : random() % problem.calls.size());
      const Trials::Result result =
          Trials({&problem, 1}, subjects, 120).compare({0, call}, {{0, candidate}}, 1);
      EXPECT_EQ(result.outcome, "ok")
          << problem.key.pattern << ", " << problem.candidates[candidate].schedule << ": "
          << result.detail;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Property, ::testing::Range(0, seed_groups));

TEST(PropertyOnOpenCl, KernelsAgreeWithTheReference) {
  for (int seed = 0; seed < seed_count(80) / 10; ++seed) {
    check_seed(seed, "opencl");
    if (seed % 2 == 0) check_seed_with_reductions(seed / 2, "opencl", seed % 4 == 0);
  }
}

}  // namespace
}  // namespace stride0
