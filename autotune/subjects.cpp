#include "autotune/subjects.h"

#include <algorithm>
#include <random>
#include <set>

#include "generators/library.h"
#include "graph/reference.h"
#include "runtime/integers.h"
#include "support/error.h"

namespace stride0 {
namespace {

/// The bytes that a call of each size class aims to touch.
constexpr std::pair<runtime::SizeClass, int64_t> size_goals[] = {{runtime::Cached, 384 << 10},
                                                                 {runtime::MemorySized, 160 << 20},
                                                                 {runtime::Large, 16 << 20},
                                                                 {runtime::Tiny, 8 << 10}};

/// The smallest usual extent at which the pattern's nest reaches `goal` bytes, if it stays in its
/// class.
std::optional<CallShapes> scaled(const Prober& prober, const LikelyPattern& likely,
                                 const Prober::Pins& pins, runtime::SizeClass size, int64_t goal) {
  std::optional<CallShapes> best;
  for (int64_t usual = 8; usual < (int64_t{1} << 28);
       usual += std::max<int64_t>(usual / 64 * 8, 8)) {
    std::optional<CallShapes> shapes = prober.solve(pins, usual);
    if (!shapes) continue;
    for (const Nest& nest : nests_of(prober.function(), *shapes, likely.pattern.axes != 0)) {
      if (nest.kernel != likely.kernel) continue;
      if (nest.size_class > size || nest.bytes > 3 * goal) return best;
      if (nest.pattern != likely.pattern || nest.size_class != size) continue;
      if (nest.bytes >= goal || shapes == best) return shapes;
      best = shapes;
    }
  }
  return best;
}

std::vector<Candidate> candidates_for(const Problem& problem, runtime::SizeClass size,
                                      bool static_inner) {
  const Schedule untuned = untuned_schedules(problem, static_inner).front();
  std::vector<Candidate> candidates = {{untuned.text(), true}};
  for (const Schedule& schedule : search_space(problem, size))
    if (schedule != untuned)
      candidates.push_back(
          {schedule.text(), schedule == family_named(schedule.family).start(problem)});
  return candidates;
}

/// How many knobs a candidate is from its family's guess.
size_t distance(const std::vector<Candidate>& all, const Candidate& candidate) {
  const auto words = [](const Candidate& c) {
    std::vector<std::string> parts = split(c.schedule, ' ');
    return std::set(parts.begin(), parts.end());
  };
  size_t nearest = SIZE_MAX;
  for (const Candidate& start : all) {
    if (!start.starts_family) continue;
    std::vector<std::string> differing;
    std::ranges::set_symmetric_difference(words(start), words(candidate),
                                          std::back_inserter(differing));
    std::set<std::string> knobs;
    for (const std::string& word : differing) knobs.insert(word.substr(0, word.find('=')));
    nearest = std::min(nearest, knobs.size());
  }
  return nearest;
}

}  // namespace

std::vector<CallShapes> representative_calls(const Build& build) {
  const Prober prober(build.program);
  std::vector<CallShapes> calls;
  for (const auto& [size, goal] : size_goals) {
    for (const LikelyPattern& likely : build.patterns) {
      std::optional<CallShapes> shapes = scaled(prober, likely, likely.pins, size, goal);
      // With many open axes, equal extents are too large or too short: keep the row, shrink the
      // rest.
      if (!shapes)
        shapes = scaled(prober, likely, prober.with_innermost(likely.pins, 192), size, goal);
      if (shapes) calls.push_back(*shapes);
    }
  }
  // A pattern that only its own example shows is tuned there.
  for (const LikelyPattern& likely : build.patterns)
    if (std::ranges::all_of(nests_of(prober.function(), likely.example, false),
                            [](const Nest& nest) { return nest.size_class == runtime::Tiny; }) ||
        calls.empty())
      calls.push_back(likely.example);
  return calls;
}

std::vector<Sample> reference_samples(const Graph& graph, const stride0_function& function,
                                      const CallShapes& shapes) {
  constexpr int64_t edge = 128;
  constexpr int64_t scattered = 768;
  Reference reference(graph, make_arguments(function, shapes));
  std::mt19937_64 random;  // the same positions every time, so that bundles are reproducible
  std::vector<Sample> samples;
  for (int result = 0; result < std::ssize(graph.results); ++result) {
    const Shape& shape = reference.shape(graph.results[result]);
    const int64_t count = runtime::count_elements(shape.data(), std::ssize(shape));
    std::set<int64_t> positions;
    for (int64_t i = 0; i < std::min(count, edge); ++i) positions.insert({i, count - 1 - i});
    for (int64_t i = 0; i < std::min(count, scattered); ++i)
      positions.insert(count <= scattered ? i : static_cast<int64_t>(random() % count));
    for (const int64_t index : positions)
      samples.push_back({result, index, reference.element(graph.results[result], index)});
  }
  return samples;
}

void Subjects::add(const std::string& label, const Graph& graph, std::vector<CallShapes> calls) {
  BuildOptions options{{target_}};
  const Executable& executable =
      *functions_.emplace_back(std::make_unique<Executable>(plan_build(lower(graph), options)));
  const Program& program = executable.build().program;
  if (calls.empty()) calls = representative_calls(executable.build());
  const Prober prober(program);
  if (calls.empty() && !prober.solve({}))
    refuse(program.location.say(
        "cannot make up shapes that pass its checks; give some with --shapes"));
  for (const CallShapes& shapes : calls) {
    std::vector<Sample> samples;
    for (const Nest& nest : nests_of(prober.function(), shapes, target_.is_gpu())) {
      const Kernel& kernel = program.kernels[nest.kernel];
      const RecordKey key{kernel_id(kernel),
                          nest.pattern.text(),
                          std::string(size_class_names[nest.size_class]),
                          target_.name,
                          "",
                          std::string(compiler_version)};
      if (std::ranges::count(problems_, key, &TuningProblem::key) > 0) continue;
      if (samples.empty()) samples = reference_samples(graph, prober.function(), shapes);
      problems_.push_back({label, key, static_cast<int>(functions_.size()) - 1, nest.kernel, shapes,
                           is_exact(graph), samples,
                           candidates_for({kernel, nest.pattern, target_}, nest.size_class,
                                          has_static_inner(prober, nest.kernel, nest.pattern))});
    }
  }
}

Variant Subjects::variant_of(const TuningProblem& problem, const Candidate& candidate) const {
  Schedule schedule;
  schedule.update(candidate.schedule);
  const Kernel& kernel = functions_[problem.function]->build().program.kernels[problem.kernel];
  const auto size = static_cast<runtime::SizeClass>(
      std::ranges::find(size_class_names, problem.key.size_class) - size_class_names);
  return Variant::tuned({kernel, Pattern::parse(problem.key.pattern).value(), target_}, schedule,
                        size);
}

const stride0_function& Subjects::function(const TuningProblem& problem) {
  return functions_[problem.function]->function();
}

stride0_variant Subjects::candidate(const TuningProblem& problem, int index) {
  const Variant& variant = *loaded_.emplace_back(
      std::make_unique<Variant>(variant_of(problem, problem.candidates[index])));
  stride0_variant entry = variant.entry();
  entry.code =
      load_variant(functions_[problem.function]->build().program.kernels[problem.kernel], variant);
  return entry;
}

void Subjects::load(const TuningProblem& problem, int kernel, int index, stride0_variant& variant) {
  const Build& build = functions_[problem.function]->build();
  variant.code = load_variant(build.program.kernels[kernel], build.variants[kernel][index]);
}

void Subjects::write_bundle(const Path& folder, size_t most_candidates) const {
  // Each function appears twice: with its usual variants, and then with the candidates as its
  // variants.
  std::vector<LibraryFunction> tables;
  std::string usual;
  std::string with_candidates;
  for (const auto& executable : functions_) {
    usual += str("&function", tables.size(), ", ");
    with_candidates += str("&function", tables.size() + 1, ", ");
    for (std::vector<Variant>& variants :
         tables.emplace_back(LibraryFunction{"", executable->build()}).build.variants)
      variants.erase(variants.begin(), variants.end() - 1);
    for (std::vector<Variant>& variants :
         tables.emplace_back(LibraryFunction{"", executable->build()}).build.variants)
      variants.clear();
  }
  std::vector<TuningProblem> problems = problems_;
  for (TuningProblem& problem : problems) {
    const std::vector<Candidate> all = problem.candidates;
    std::ranges::stable_sort(problem.candidates, {},
                             [&](const Candidate& candidate) { return distance(all, candidate); });
    problem.candidates.resize(std::min(all.size(), most_candidates));
    std::vector<Variant>& variants =
        tables[2 * problem.function + 1].build.variants[problem.kernel];
    for (Candidate& candidate : problem.candidates) {
      candidate.variant = static_cast<int>(variants.size());
      variants.push_back(variant_of(problem, candidate));
    }
    // The call's other stages run as they would untuned.
    std::vector<Variant>& own = tables[size_t{2} * problem.function].build.variants[problem.kernel];
    own.insert(own.begin(), variant_of(problem, problem.candidates[0]));
  }

  const Toolchain tools(target_);
  const std::string runner = read_file(tools.installed("sweep"), INT32_MAX);
  const TemporaryFolder work;
  std::vector<std::string> objects = tools.compile(
      tables,
      str("const stride0_function* const sweep_functions[] = {", usual, "0};\n",
          "const stride0_function* const sweep_candidates[] = {", with_candidates, "0};\n"),
      work.path());
  const TemporaryFolder staged(folder);
  objects.emplace_back("-lm");
  tools.cc({"-shared", "-s", "-Wl,-z,noexecstack", "-o", staged.path() / "candidates.so"}, objects);
  write_file(staged.path() / "sweep.txt", write_manifest(problems));
  write_file(staged.path() / "sweep", runner);
  std::filesystem::permissions(staged.path() / "sweep", static_cast<std::filesystem::perms>(0755));
  staged.publish(folder);
}

}  // namespace stride0
