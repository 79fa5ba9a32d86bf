#include "autotune/problems/trial_calls.h"

#include <algorithm>
#include <random>
#include <set>
#include <utility>

#include "graph/reference/reference.h"
#include "runtime/integers.h"

namespace stride0 {
namespace {

/// The bytes that a call of each size class aims to touch.
constexpr std::pair<runtime::SizeClass, int64_t> size_goals[] = {{runtime::Cached, 384 << 10},
                                                                 {runtime::MemorySized, 128 << 20},
                                                                 {runtime::Large, 16 << 20},
                                                                 {runtime::Tiny, 8 << 10}};
constexpr Effort most_effort = {.bytes = 512 << 20, .ns = 1e8};
constexpr size_t most_recorded_variants = 48;

bool is_within(const Effort& effort, const Effort& most) {
  return effort.bytes <= most.bytes && effort.ns <= most.ns;
}

/// The smallest usual extent at which the pattern's nest reaches `goal` bytes, if it stays in its
/// class, and the rest of the call in proportion.
std::optional<CallShapes> scaled(const Sampler& sampler, const LikelyPattern& likely,
                                 const Sampler::Bindings& bindings, runtime::SizeClass size,
                                 int64_t goal) {
  std::optional<CallShapes> best;
  std::optional<CallShapes> last;
  std::optional<Effort> most;
  for (int64_t usual = 8; usual < (int64_t{1} << 28);
       usual += std::max<int64_t>(usual / 64 * 8, 8)) {
    std::optional<CallShapes> shapes = sampler.solve(bindings, usual);
    if (!shapes) continue;
    const Effort effort = effort_of(sampler.function(), *shapes).value();
    // What static shapes need, such as a large table, is there at any size.
    const auto bytes = static_cast<double>(goal);
    if (!most)
      most = {std::min(effort.bytes + 4 * bytes, most_effort.bytes),
              std::min(effort.ns + 2 * bytes, most_effort.ns)};
    if (!is_within(effort, *most) || std::exchange(last, shapes) == shapes) return best;
    const std::vector<Nest> nests = nests_of(sampler.function(), *shapes, likely.pattern.axes != 0);
    if (std::ranges::any_of(nests, [&](const Nest& nest) { return nest.size_class > size; }))
      return best;
    for (const Nest& nest : nests) {
      if (nest.kernel != likely.kernel || nest.pattern != likely.pattern || nest.size_class != size)
        continue;
      if (nest.bytes >= goal) return shapes;
      best = shapes;
    }
  }
  return best;
}

std::vector<CallShapes> calls_with(const Program& program,
                                   const std::vector<LikelyPattern>& patterns) {
  const Sampler sampler(program);
  std::vector<CallShapes> calls;
  const auto add = [&](const CallShapes& shapes) {
    if (std::ranges::count(calls, shapes) == 0) calls.push_back(shapes);
  };
  for (const auto& [size, goal] : size_goals) {
    for (const LikelyPattern& likely : patterns) {
      std::optional<CallShapes> shapes = scaled(sampler, likely, likely.bindings, size, goal);
      // With many open axes, equal extents are too large or too short: keep the row, shrink the
      // rest.
      if (!shapes)
        shapes = scaled(sampler, likely, sampler.with_innermost(likely.bindings, 192), size, goal);
      if (shapes) add(*shapes);
    }
  }
  // A pattern that only its own example shows is tuned there.
  for (const LikelyPattern& likely : patterns) {
    const bool is_tiny =
        std::ranges::all_of(nests_of(sampler.function(), likely.example, false),
                            [](const Nest& nest) { return nest.size_class == runtime::Tiny; });
    const bool is_static = sampler.solve(likely.bindings, 8) == likely.example;
    if ((is_tiny || calls.empty()) &&
        (is_static ||
         is_within(effort_of(sampler.function(), likely.example).value(), most_effort)))
      add(likely.example);
  }
  return calls;
}

}  // namespace

std::optional<Effort> effort_of(const stride0_function& function, const CallShapes& shapes) {
  const TensorList tensors(function, shapes);
  const OwnedPlan owned(function, tensors);
  if (owned.status() != runtime::Done) return std::nullopt;
  Effort effort{static_cast<double>(owned.plan().scratch_bytes),
                guessed_ns(nests_of(owned, false))};
  for (int i = 0; i < function.arguments + function.results; ++i) {
    const runtime::TensorPlan& tensor = owned.plan().tensors[i];
    const double dense = static_cast<double>(runtime::count_elements(tensor.shape.data(),
                                                                     std::ssize(tensor.shape))) *
                         bytes_of(element_of(function.parameters[i]));
    effort.bytes += tensor.strides.empty() ? dense : static_cast<double>(tensor.high - tensor.low);
  }
  return effort;
}

std::vector<CallShapes> representative_calls(const Build& build) {
  return calls_with(build.program, build.patterns);
}

std::vector<CallShapes> likeliest_calls(const Build& build) {
  if (build.patterns.empty()) return {};
  const Tables tables(build.program);
  LikelyPattern likeliest = build.patterns[0];
  const std::vector<Nest> nests =
      nests_of(tables.function(), likeliest.example, build.device != Device::Cpu);
  // A routine may do everything.
  if (nests.empty()) return {likeliest.example};
  const Nest heaviest = std::ranges::max(nests, {}, &Nest::ns);
  likeliest.kernel = heaviest.kernel;
  likeliest.pattern = heaviest.pattern;
  if (auto calls = calls_with(build.program, {likeliest}); !calls.empty()) return calls;
  // With many equal extents, every call with long rows is too large.
  std::vector<CallShapes> calls = representative_calls(build);
  calls.resize(std::min<size_t>(calls.size(), 1));
  return calls;
}

std::vector<CallShapes> calls_to_build_for(const Program& program,
                                           const std::vector<RecordedCall>& recorded,
                                           const Target& target) {
  const Tables tables(program);
  std::vector<CallShapes> calls;
  std::set<std::pair<int, std::string>> patterns;
  for (const RecordedCall& call : recorded) {
    const size_t known = patterns.size();
    if (known >= most_recorded_variants) break;
    for (const Nest& nest : nests_of(tables.function(), call.shapes, target.is_gpu()))
      patterns.emplace(nest.kernel, nest.pattern.text() + nest.pattern.cell.text());
    if (patterns.size() > known) calls.push_back(call.shapes);
  }
  return calls;
}

std::vector<Sample> reference_samples(const Graph& graph, const stride0_function& function,
                                      const CallShapes& shapes) {
  constexpr int64_t edge = 128;
  constexpr int64_t scattered = 768;
  // One sample of a reduction visits all of its terms. This many take about half a second.
  constexpr int64_t most_visits = 1 << 23;
  const std::vector<Tensor> arguments = make_arguments(function, shapes);
  std::mt19937_64 random;  // the same positions every time, so that bundles are reproducible
  std::vector<Sample> samples;
  for (int result = 0; result < std::ssize(graph.results); ++result) {
    Reference reference(graph, arguments);
    const Shape& shape = reference.shape(graph.results[result]);
    const int64_t count = runtime::count_elements(shape.data(), std::ssize(shape));
    reference.allow(most_visits / std::ssize(graph.results));
    std::set<int64_t> positions;
    const auto sample = [&](int64_t index) {
      if (positions.insert(index).second)
        samples.push_back({result, index, reference.element(graph.results[result], index)});
    };
    try {
      for (int64_t i = 0; i < std::min(count, scattered); ++i) {
        if (i < edge) sample(count - 1 - i);
        if (i < edge) sample(i);
        sample(count <= scattered ? i : static_cast<int64_t>(random() % count));
      }
    } catch (const TooMuchWork&) {
      continue;  // the candidates are still compared with each other
    }
  }
  return samples;
}

}  // namespace stride0
