#include "autotune/search/finals.h"

#include <algorithm>
#include <iostream>
#include <numeric>

#include "autotune/search/verdict.h"

namespace stride0 {
namespace {

/// Only this many go on to the validation shapes.
constexpr size_t most_contenders = 3;

int rounds_for(const Entrants& entrants) {
  return std::ranges::max(entrants.untuned_ns) > 2e6 ? 7 : 15;
}

/// Lists of finalists hold their places in `finalists_`, where the untuned choice is the first.
class Finals {
 public:
  Finals(Trials& trials, Entrants entrants, ProblemOutcome& outcome)
      : trials_(trials),
        problem_(trials.problem()),
        given_(problem_.given_calls()),
        entrants_(std::move(entrants)),
        outcome_(outcome) {
    enter(0);
    for (const Record& winner : entrants_.stored) enter_stored(winner);
    for (const int candidate : entrants_.hopefuls) enter(candidate);
  }

  std::vector<Record> hold() {
    std::vector<size_t> all(finalists_.size());
    std::iota(all.begin(), all.end(), 0);
    for (size_t call = 0; call < given_; ++call)
      if (!time(all, call) || (entrants_.untuned_ns[call] == 0 && !time({0}, call))) return {};
    if (champion_ != nullptr && !used_.contains(champion_->schedule)) return keep_the_champion();
    time_at_the_validation_calls();
    // A machine's mood can last a while, so a win must come twice.
    const std::vector<size_t> winning = contenders();
    for (size_t call = 0; call < given_; ++call)
      if (!time(winning, call)) return {};
    if (!outcome_.failure.empty()) return {};
    return announce(decide(problem_, finalists_, incumbent_));
  }

 private:
  size_t enter(int candidate) {
    const auto found = std::ranges::find(finalists_, candidate, &Finalist::candidate);
    if (found != finalists_.end()) return found - finalists_.begin();
    finalists_.push_back({candidate, {problem_.calls.size(), std::nullopt}});
    return finalists_.size() - 1;
  }

  void enter_stored(const Record& winner) {
    const std::optional<int> index = problem_.index_of(winner.schedule);
    if (winner.untuned_ns == 0 || (index && entrants_.failed.contains(*index))) return;
    if (!winner.bytes.exists()) champion_ = &winner;
    if (!index) return;
    if (!winner.bytes.exists()) incumbent_ = enter(*index);
    for (size_t call = 0; call < given_; ++call)
      if (winner.bytes.holds(problem_.calls[call].bytes))
        niches_.push_back({enter(*index), winner.bytes, call});
  }

  [[nodiscard]] const std::string& schedule_of(size_t finalist) const {
    return problem_.candidates[finalists_[finalist].candidate].schedule;
  }
  [[nodiscard]] Comparison at(size_t finalist, size_t call) const {
    return finalists_[finalist].by_call[call].value_or(Comparison{});
  }

  /// `care` multiplies the rounds, and such a timing replaces the last. Otherwise, of two timings
  /// of a win the worse counts. False if it could not be done.
  bool time(const std::vector<size_t>& chosen, size_t call, int care = 1) {
    if (chosen.size() == 1 && entrants_.untuned_ns[call] != 0) return true;
    std::vector<int> candidates(chosen.size());
    std::ranges::transform(chosen, candidates.begin(),
                           [&](size_t i) { return finalists_[i].candidate; });
    const Trials::Result result = trials_.run(candidates, care * rounds_for(entrants_), call);
    const bool is_excused =
        result.outcome == "late" ||
        (call >= given_ && result.outcome != "wrong" && result.outcome != "crashed");
    if (result.outcome != "ok" && !is_excused) outcome_.failure = result.detail;
    if (result.outcome != "ok") return false;
    if (!result.times[0].empty()) entrants_.untuned_ns[call] = median(result.times[0]);
    for (size_t i = 1; i < chosen.size(); ++i) {
      const bool is_used = !result.times[i].empty();
      Comparison found = is_used ? Comparison::of(result.times[i], result.times[0]) : Comparison{};
      if (problem_.candidates[candidates[i]].gives_up_threads) found = found.without_threads();
      std::optional<Comparison>& own = finalists_[chosen[i]].by_call[call];
      if (!own || care > 1 || (own->wins() && found.ratio > own->ratio)) own = found;
      if (is_used) used_.insert(schedule_of(chosen[i]));
    }
    return true;
  }

  /// The untuned choice, and then those that have won on one of the user's calls, best first.
  [[nodiscard]] std::vector<size_t> contenders() const {
    std::vector<std::pair<double, size_t>> by_gain;
    for (size_t i = 1; i < finalists_.size(); ++i) {
      double gain = 0;
      for (size_t call = 0; call < given_; ++call)
        if (at(i, call).wins()) gain += problem_.calls[call].weight * (1 - at(i, call).ratio);
      if (gain > 0) by_gain.emplace_back(gain, i);
    }
    std::ranges::sort(by_gain, std::greater());
    std::vector<size_t> chosen = {0};
    for (const auto& [gain, i] : by_gain) chosen.push_back(i);
    return chosen;
  }

  void time_at_the_validation_calls() {
    std::vector<size_t> chosen = contenders();
    chosen.resize(std::min(chosen.size(), 1 + most_contenders));
    if (std::ranges::count(chosen, incumbent_) == 0) chosen.push_back(incumbent_);
    for (size_t call = given_; call < problem_.calls.size(); ++call) {
      std::erase_if(chosen, [&](size_t i) { return finalists_[i].has_lost(); });
      if (chosen.size() == 1 || !time(chosen, call)) continue;
      std::vector<size_t> doubtful = chosen;
      std::erase_if(doubtful, [&](size_t i) { return i != 0 && !at(i, call).may_hide_a_loss(); });
      if (doubtful.size() > 1) time(doubtful, call, 3);
    }
  }

  std::vector<Record> keep_the_champion() {
    std::cerr << "note: the stored winner '" << champion_->schedule
              << "' stays, since this sweep cannot time it\n";
    const double ns = entrants_.untuned_ns[0];
    outcome_.calls = {{outcome_.shapes, champion_->schedule, ns, ns}};
    return {};
  }

  [[nodiscard]] CallOutcome outcome_of(size_t finalist, size_t call) const {
    const double ns = entrants_.untuned_ns[call];
    return {to_string(problem_.calls[call].shapes), schedule_of(finalist), ns,
            at(finalist, call).wins() ? ns * at(finalist, call).ratio : ns};
  }

  [[nodiscard]] Record record_of(const Niche& niche, const char* verdict) const {
    const CallOutcome own = outcome_of(niche.finalist, niche.call);
    return {outcome_.key, own.shapes,     own.schedule,   verdict,
            own.tuned_ns, own.untuned_ns, current_time(), niche.bytes};
  }

  std::vector<Record> announce(const Verdict& verdict) {
    std::vector<Record> records;
    for (const Niche& old : niches_)
      if (at(verdict.finalist_for(problem_.calls[old.call]), old.call)
              .beats(at(old.finalist, old.call)))
        records.push_back(record_of(old, "retired"));
    records.push_back(record_of({verdict.finalist, {}, 0}, "winner"));
    // What is the untuned choice here may have won on other calls.
    if (verdict.finalist == 0 && (champion_ == nullptr || incumbent_ != 0))
      records.back().untuned_ns = 0;
    for (const Niche& niche : verdict.niches) records.push_back(record_of(niche, "winner"));
    for (size_t call = 0; call < given_; ++call) {
      const size_t finalist = verdict.finalist_for(problem_.calls[call]);
      outcome_.calls.emplace_back(outcome_of(finalist, call)).is_niche =
          finalist != verdict.finalist;
    }
    return records;
  }

  Trials& trials_;
  const TuningProblem& problem_;
  size_t given_;
  Entrants entrants_;
  ProblemOutcome& outcome_;
  std::vector<Finalist> finalists_;
  const Record* champion_ = nullptr;  // the stored winner of the whole class
  size_t incumbent_ = 0;              // its place, if it is a candidate
  std::vector<Niche> niches_;         // the stored ones that hold one of the user's calls
  std::set<std::string> used_ = {problem_.candidates[0].schedule};  // those that suit a call
};

}  // namespace

double seconds_for_finals(const TuningProblem& problem, const Entrants& entrants) {
  const double one_turn = std::max(2e-9 * std::ranges::max(entrants.untuned_ns), 1.5e-3);
  const size_t turns = entrants.hopefuls.size() * (problem.given_calls() + problem.calls.size());
  return static_cast<double>(turns) * rounds_for(entrants) * one_turn;
}

std::vector<Record> hold_finals(Trials& trials, Entrants entrants, ProblemOutcome& outcome) {
  return Finals(trials, std::move(entrants), outcome).hold();
}

}  // namespace stride0
