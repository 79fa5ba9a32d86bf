#include "autotune/trial_calls.h"

#include <algorithm>
#include <random>
#include <set>

#include "graph/reference.h"
#include "runtime/integers.h"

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
  // One sample of a reduction visits all of its terms, so there may be fewer.
  constexpr int64_t work_for_a_result = 1 << 19;
  Reference reference(graph, make_arguments(function, shapes));
  std::mt19937_64 random;  // the same positions every time, so that bundles are reproducible
  std::vector<Sample> samples;
  for (int result = 0; result < std::ssize(graph.results); ++result) {
    const Shape& shape = reference.shape(graph.results[result]);
    const int64_t count = runtime::count_elements(shape.data(), std::ssize(shape));
    const int64_t most_work = reference.work() + work_for_a_result;
    std::set<int64_t> positions;
    const auto sample = [&](int64_t index) {
      if (reference.work() <= most_work && positions.insert(index).second)
        samples.push_back({result, index, reference.element(graph.results[result], index)});
    };
    try {
      for (int64_t i = 0; i < std::min(count, scattered); ++i) {
        if (i < edge) sample(count - 1 - i);
        if (i < edge) sample(i);
        sample(count <= scattered ? i : static_cast<int64_t>(random() % count));
      }
    } catch (const EndlessLoop&) {
      // The candidates are still compared with each other.
      break;
    }
  }
  return samples;
}

}  // namespace stride0
