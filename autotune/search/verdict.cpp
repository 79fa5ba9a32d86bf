#include "autotune/search/verdict.h"

#include <algorithm>
#include <numeric>

namespace stride0 {
namespace {

/// Over the user's calls.
Comparison overall(const TuningProblem& problem, const Finalist& finalist) {
  double weight = 0;
  Comparison sum{0, 0};
  for (size_t call = 0; call < problem.calls.size(); ++call) {
    const double own = problem.calls[call].weight;
    const Comparison there = finalist.by_call[call].value_or(Comparison{});
    weight += own;
    sum.add(own, there);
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

bool Finalist::has_lost() const {
  return std::ranges::any_of(by_call, [](const auto& own) { return own && own->loses(); });
}

size_t Verdict::finalist_for(const TrialCall& call) const {
  const auto found = std::ranges::find_if(
      niches, [&](const Niche& own) { return own.bytes.holds(call.bytes.most); });
  return found != niches.end() ? found->finalist : finalist;
}

Verdict decide(const TuningProblem& problem, const std::vector<Finalist>& finalists,
               size_t incumbent) {
  Verdict verdict{winner_of_the_class(problem, finalists, incumbent)};
  if (problem.is_made_up || problem.is_whole_function()) return verdict;

  const std::vector<TrialCall>& calls = problem.calls;
  std::vector<size_t> by_size(calls.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, {}, [&](size_t call) { return calls[call].bytes.most; });
  const auto holds_for = [&](size_t finalist, ByteRange bytes) {
    return std::ranges::none_of(by_size, [&](size_t call) {
      const std::optional<Comparison>& own = finalists[finalist].by_call[call];
      return bytes.holds(calls[call].bytes.most) && own && own->loses();
    });
  };
  // Neighbours with one winner share a niche, which also takes the sizes between them.
  bool is_open = false;
  for (const size_t call : by_size) {
    if (calls[call].is_for_validation()) continue;
    const size_t winner = winner_of_a_call(finalists, call, verdict.finalist);
    const ByteRange bytes = calls[call].bytes;
    const ByteRange joined =
        is_open ? verdict.niches.back().bytes.with(bytes.least).with(bytes.most) : bytes;
    if (is_open && verdict.niches.back().finalist == winner && holds_for(winner, joined)) {
      verdict.niches.back().bytes = joined;
      continue;
    }
    is_open = winner != verdict.finalist && holds_for(winner, bytes) &&
              verdict.finalist_for(calls[call]) == verdict.finalist;
    if (is_open) verdict.niches.push_back({winner, bytes, call});
  }
  return verdict;
}

}  // namespace stride0
