#include "autotune/search/search.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "schedules/schedule.h"
#include "support/text.h"

namespace stride0 {
namespace {

// Standard deviations of what the cost model misses for one kernel.
constexpr double spread_of_a_family = 0.15;
constexpr double spread_of_a_term = 0.05;
constexpr double spread_of_a_code = 0.04;
constexpr double noise = 0.02;
/// A candidate that needs no compiling takes about this much less time to try.
constexpr double cost_of_code = 3;

/// The family comes first.
std::vector<std::string> terms_of(const std::string& schedule) {
  const std::vector<std::string> words = split(schedule, ' ');
  if (words.empty()) return {};
  std::vector<std::string> terms = {words[0]};
  double elements = 1;  // in the body of its loop
  for (const std::string& word : words | std::views::drop(1)) {
    const std::string knob = word.substr(0, word.find('='));
    if (knob == "vector" || knob == "unroll" || knob == "rows")
      elements *= parse_number<int>(word.substr(knob.size() + 1)).value_or(1);
    if (knob != "cell") terms.push_back(str(words[0], ":", word));
    if (only_steers_the_runtime(knob)) terms.push_back(word);
  }
  terms.push_back(str(words[0], ":body=", std::round(std::log2(elements))));
  return terms;
}

std::string code_of(const std::string& schedule) {
  std::vector<std::string> words = split(schedule, ' ');
  std::erase_if(words, [](const std::string& word) {
    return only_steers_the_runtime(word.substr(0, word.find('=')));
  });
  return "code " + join(words, " ");
}

/// The mean of max(lead + spread * z, 0), for a standard normal z.
double expected_gain(double lead, double spread) {
  const double z = lead / spread / std::numbers::sqrt2;
  return lead * std::erfc(-z) / 2 +
         spread * std::exp(-z * z) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
}

}  // namespace

double Search::Belief::mean(const Changes& changes) const {
  double sum = changes.predicted;
  for (const auto& [term, sign] : changes.terms) sum += sign * effects[term];
  return sum;
}

double Search::Belief::variance(const Changes& changes) const {
  double sum = 0;
  for (const auto& [a, sign_of_a] : changes.terms)
    for (const auto& [b, sign_of_b] : changes.terms)
      sum += sign_of_a * sign_of_b * covariances[a][b];
  return std::max(sum, 1e-9);
}

void Search::Belief::observe(const Changes& changes, double effect) {
  const double total = variance(changes) + noise * noise;
  const double surprise = effect - mean(changes);
  std::vector<double> links(effects.size());
  for (const auto& [term, sign] : changes.terms)
    for (size_t i = 0; i < links.size(); ++i) links[i] += sign * covariances[term][i];
  for (size_t i = 0; i < links.size(); ++i) {
    effects[i] += links[i] / total * surprise;
    for (size_t j = 0; j < links.size() && links[i] != 0; ++j)
      covariances[i][j] -= links[i] * links[j] / total;
  }
}

Search::Search(const TuningProblem& problem, const CostModel& model) {
  std::map<std::string, size_t> places;
  std::vector<double> spreads;
  const auto place_of = [&](const std::string& term, double spread) {
    const auto [place, is_new] = places.try_emplace(term, places.size());
    if (is_new) spreads.push_back(spread);
    return place->second;
  };
  std::map<size_t, double> untuned;
  const double untuned_effect = model.effect(problem.candidates[0].schedule, problem.traits);
  for (const Candidate& candidate : problem.candidates) {
    std::map<size_t, double> signs = untuned;
    const std::vector<std::string> terms = terms_of(candidate.schedule);
    for (const std::string& term : terms)
      ++signs[place_of(term, &term == terms.data() ? spread_of_a_family : spread_of_a_term)];
    ++signs[codes_.emplace_back(place_of(code_of(candidate.schedule), spread_of_a_code))];
    if (changes_.empty())
      for (auto& [term, sign] : signs) untuned[term] = -std::exchange(sign, 0);
    std::erase_if(signs, [](const auto& own) { return own.second == 0; });
    changes_.push_back({model.effect(candidate.schedule, problem.traits) - untuned_effect,
                        {signs.begin(), signs.end()}});
    is_open_.push_back(!candidate.is_redundant);
  }
  belief_.effects.resize(spreads.size());
  belief_.covariances.assign(spreads.size(), std::vector<double>(spreads.size()));
  for (size_t i = 0; i < spreads.size(); ++i) belief_.covariances[i][i] = spreads[i] * spreads[i];
  is_compiled_.resize(spreads.size());
  report(0, 1);
}

void Search::report(int candidate, double ratio) {
  ratios_[candidate] = ratio;
  is_open_[candidate] = false;
  is_compiled_[codes_[candidate]] = true;
  // Code that does not suit the calls, or fails, does so however it is run.
  for (size_t other = 0; other < codes_.size() && !std::isfinite(ratio); ++other)
    if (codes_[other] == codes_[candidate] && codes_[other] != codes_[0]) is_open_[other] = false;
  belief_.observe(changes_[candidate], std::isfinite(ratio)
                                           ? effect_of(ratio)
                                           : std::max(belief_.mean(changes_[candidate]), 0.1));
}

std::vector<int> Search::ranking() const {
  std::vector<int> order;
  for (const auto& [candidate, ratio] : ratios_)
    if (std::isfinite(ratio)) order.push_back(candidate);
  std::ranges::stable_sort(order, {}, [&](int candidate) { return ratios_.at(candidate); });
  return order;
}

std::vector<Search::Proposal> Search::proposals(size_t count) const {
  double best = 0;
  for (const int candidate : ranking()) best = std::min(best, belief_.mean(changes_[candidate]));
  Belief belief = belief_;
  std::vector<bool> is_open = is_open_;
  std::vector<Proposal> chosen;
  const auto worth = [](const Proposal& own) {
    return own.hope / (own.needs_code ? cost_of_code : 1);
  };
  while (chosen.size() < count) {
    std::optional<Proposal> next;
    for (int i = 0; i < std::ssize(changes_); ++i) {
      if (!is_open[i]) continue;
      const Proposal own{i,
                         std::exp(best) * expected_gain(best - belief.mean(changes_[i]),
                                                        std::sqrt(belief.variance(changes_[i]))),
                         !is_compiled_[codes_[i]]};
      if (!next || worth(own) > worth(*next)) next = own;
    }
    if (!next) break;
    chosen.push_back(*next);
    is_open[next->candidate] = false;
    const double expected = belief.mean(changes_[next->candidate]);
    belief.observe(changes_[next->candidate], expected);
    best = std::min(best, expected);
  }
  return chosen;
}

}  // namespace stride0
