#include "autotune/search/verdict.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "autotune/measure/harness.h"

namespace stride0 {
namespace {

constexpr double least_margin = 0.02;
constexpr double most_excused_loss = 0.03;
constexpr double margin_without_threads = 0.15;

/// Over the user's calls. The noise of one is independent of another's.
Comparison overall(const TuningProblem& problem, const Finalist& finalist) {
  double weight = 0;
  Comparison sum{0, 0};
  for (size_t call = 0; call < problem.calls.size(); ++call) {
    const double own = problem.calls[call].weight;
    const Comparison there = finalist.by_call[call].value_or(Comparison{});
    weight += own;
    sum = {sum.ratio + own * there.ratio, std::hypot(sum.noise, own * there.noise)};
  }
  return {sum.ratio / weight, sum.noise / weight};
}

size_t winner_of_the_class(const TuningProblem& problem, const std::vector<Finalist>& finalists,
                           size_t incumbent) {
  if (finalists[incumbent].has_lost()) incumbent = 0;
  const Comparison to_beat = overall(problem, finalists[incumbent]);
  size_t winner = incumbent;
  for (size_t i = 1; i < finalists.size(); ++i) {
    const Comparison own = overall(problem, finalists[i]);
    if (own.beats(to_beat) && own.ratio < overall(problem, finalists[winner]).ratio &&
        !finalists[i].has_lost() &&
        std::ranges::all_of(
            finalists[i].by_call, [](const auto& there) { return there.has_value(); }))
      winner = i;
  }
  return winner;
}

size_t winner_of_a_call(const std::vector<Finalist>& finalists, size_t call, size_t usual) {
  const auto at = [&](size_t i) { return finalists[i].by_call[call].value_or(Comparison{}); };
  size_t winner = usual;
  for (size_t i = 1; i < finalists.size(); ++i)
    if (at(i).wins() && at(i).beats(at(usual)) && at(i).ratio < at(winner).ratio) winner = i;
  return winner;
}

}  // namespace

Comparison Comparison::of(const std::vector<double>& times, const std::vector<double>& yardstick) {
  std::vector<double> deviations(times.size());
  std::ranges::transform(times, yardstick, deviations.begin(), std::divides());
  const double ratio = median(deviations);
  for (double& deviation : deviations) deviation = std::abs(deviation - ratio);
  // About two standard errors of the median.
  return {ratio, 3.7 * median(deviations) / std::sqrt(static_cast<double>(deviations.size()))};
}

Comparison Comparison::without_threads() const {
  return {ratio, ratio < 1 ? std::max(noise, margin_without_threads) : noise};
}

bool Comparison::beats(const Comparison& other) const {
  return ratio < other.ratio - std::max(least_margin * other.ratio, std::hypot(noise, other.noise));
}

bool Comparison::loses() const {
  return ratio > 1 + std::clamp(noise, least_margin, most_excused_loss);
}

bool Comparison::may_hide_a_loss() const {
  return !loses() && ratio + noise > 1 + most_excused_loss;
}

bool Finalist::has_lost() const {
  return std::ranges::any_of(by_call, [](const auto& own) { return own && own->loses(); });
}

size_t Verdict::finalist_for(const TrialCall& call) const {
  const auto found =
      std::ranges::find_if(niches, [&](const Niche& own) { return own.bytes.holds(call.bytes); });
  return found != niches.end() ? found->finalist : finalist;
}

Verdict decide(const TuningProblem& problem, const std::vector<Finalist>& finalists,
               size_t incumbent) {
  Verdict verdict{winner_of_the_class(problem, finalists, incumbent)};
  if (problem.is_made_up || problem.is_whole_function()) return verdict;

  const std::vector<TrialCall>& calls = problem.calls;
  std::vector<size_t> by_size(calls.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, {}, [&](size_t call) { return calls[call].bytes; });
  const auto holds_for = [&](size_t finalist, ByteRange bytes) {
    return std::ranges::none_of(by_size, [&](size_t call) {
      const std::optional<Comparison>& own = finalists[finalist].by_call[call];
      return bytes.holds(calls[call].bytes) && own && own->loses();
    });
  };
  // Neighbours with one winner share a niche, which also takes the sizes between them.
  bool is_open = false;
  for (const size_t call : by_size) {
    if (calls[call].is_for_validation()) continue;
    const size_t winner = winner_of_a_call(finalists, call, verdict.finalist);
    const int64_t bytes = calls[call].bytes;
    if (is_open && verdict.niches.back().finalist == winner &&
        holds_for(winner, {verdict.niches.back().bytes.least, bytes})) {
      verdict.niches.back().bytes.most = bytes;
      continue;
    }
    is_open = winner != verdict.finalist && holds_for(winner, {bytes, bytes}) &&
              verdict.finalist_for(calls[call]) == verdict.finalist;
    if (is_open) verdict.niches.push_back({winner, {bytes, bytes}, call});
  }
  return verdict;
}

}  // namespace stride0
