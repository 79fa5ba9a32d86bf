#include "autotune/search/search.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "support/text.h"

namespace stride0 {
namespace {

constexpr size_t farthest_neighbour = 2;
/// Another family's best is refined too if it is at most this much slower than the best of all.
constexpr double contender_ratio = 1.3;

/// For a change that has not been tried, by how often its knob has won exhaustive sweeps.
double hope_for(const std::string& change) {
  constexpr std::pair<std::string_view, double> hopes[] = {
      {"rows", -0.08}, {"vector", -0.06}, {"fixed", -0.05}, {"unroll", -0.05},
      {"task_kib", 0}, {"tail", 0},       {"form", 0.1},    {"block_bytes=2048", 0.1}};
  for (const auto& [knob, hope] : hopes)
    if (change.starts_with(knob)) return hope;
  return -0.04;
}

}  // namespace

Search::Search(const std::vector<Candidate>& candidates, bool exhaustive)
    : candidates_(candidates), exhaustive_(exhaustive) {
  for (const Candidate& candidate : candidates) {
    Knobs& knobs = knobs_.emplace_back();
    for (const std::string& word : split(candidate.schedule, ' ')) {
      const size_t equals = word.find('=');
      knobs[equals == std::string::npos ? "family" : word.substr(0, equals)] =
          word.substr(equals + 1);
    }
  }
}

void Search::report(int candidate, double ratio) { ratios_[candidate] = ratio; }

std::vector<int> Search::ranking() const {
  std::vector<int> order;
  for (const auto& [candidate, ratio] : ratios_)
    if (std::isfinite(ratio)) order.push_back(candidate);
  std::ranges::stable_sort(order, {}, [&](int candidate) { return ratios_.at(candidate); });
  return order;
}

std::vector<std::string> Search::changes(int from, int to) const {
  std::vector<std::string> changed;
  for (const auto& [name, value] : knobs_[to])
    if (const auto old = knobs_[from].find(name); old == knobs_[from].end() || old->second != value)
      changed.push_back(str(name, "=", value));
  for (const auto& [name, value] : knobs_[from])
    if (!knobs_[to].contains(name)) changed.push_back(name);
  return changed;
}

std::vector<int> Search::upcoming() const {
  const auto count = static_cast<int>(candidates_.size());
  std::vector<int> order;
  for (int candidate = 0; candidate < count; ++candidate)
    if (!ratios_.contains(candidate) && !candidates_[candidate].is_redundant &&
        (exhaustive_ || candidate == 0 || candidates_[candidate].starts_family))
      order.push_back(candidate);
  if (exhaustive_) return order;

  // What each single change has done, wherever it was tried.
  const std::vector<int> ranked = ranking();
  std::map<std::string, std::pair<double, int>> effects;
  for (const int from : ranked) {
    for (const int to : ranked) {
      const std::vector<std::string> changed = changes(from, to);
      if (changed.size() != 1) continue;
      effects[changed[0]].first += std::log(ratios_.at(to) / ratios_.at(from));
      ++effects[changed[0]].second;
    }
  }

  std::vector<std::pair<double, int>> by_promise;
  std::set<std::string> families;
  for (const int centre : ranked) {
    const double behind = ratios_.at(centre) / ratios_.at(ranked[0]);
    if (behind > contender_ratio || !families.insert(knobs_[centre].at("family")).second) continue;
    for (int candidate = 0; candidate < count; ++candidate) {
      if (ratios_.contains(candidate) || candidates_[candidate].starts_family ||
          candidates_[candidate].is_redundant ||
          knobs_[candidate].at("family") != knobs_[centre].at("family"))
        continue;
      const std::vector<std::string> changed = changes(centre, candidate);
      // An untried change is given the benefit of the doubt; a second change must earn its place.
      double promise = std::log(behind) + 0.08 * static_cast<double>(changed.size() - 1);
      for (const std::string& change : changed)
        promise += effects.contains(change) ? effects[change].first / effects[change].second
                                            : hope_for(change);
      if (changed.size() <= farthest_neighbour && promise <= 0.25)
        by_promise.emplace_back(promise, candidate);
    }
  }
  std::ranges::sort(by_promise);
  for (const auto& [promise, candidate] : by_promise) order.push_back(candidate);
  return order;
}

}  // namespace stride0
