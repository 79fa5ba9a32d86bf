#include "autotune/search/contest.h"

#include <iostream>

namespace stride0 {

Contest::Contest(const TuningProblem& problem, Entrants entrants,
                 const std::vector<Record>& winners)
    : problem_(problem), entrants_(std::move(entrants)) {
  enter(0);
  for (const Record& winner : winners)
    if (winner.key == problem.key) enter_stored(winner);
  for (const int candidate : entrants_.hopefuls) enter(candidate);
}

size_t Contest::enter(int candidate) {
  const auto found = std::ranges::find(finalists_, candidate, &Finalist::candidate);
  if (found != finalists_.end()) return found - finalists_.begin();
  finalists_.push_back({candidate, {problem_.calls.size(), std::nullopt}});
  return finalists_.size() - 1;
}

void Contest::enter_stored(const Record& winner) {
  const std::optional<int> index = problem_.index_of(winner.schedule);
  if (index && entrants_.failed.contains(*index)) return;
  has_a_record_ |= !winner.bytes.exists();
  if (winner.untuned_ns == 0) return;
  if (!winner.bytes.exists()) champion_ = winner;
  if (!index) return;
  if (!winner.bytes.exists()) stored_.finalist = enter(*index);
  for (size_t call = 0; call < problem_.given_calls(); ++call)
    if (winner.bytes.holds(problem_.calls[call].bytes.most))
      return stored_.niches.push_back({enter(*index), winner.bytes, call});
}

Comparison Contest::at(size_t finalist, size_t call) const {
  return finalists_[finalist].by_call[call].value_or(Comparison{});
}

std::vector<Choice> Contest::finalists() const {
  std::vector<Choice> all;
  for (const Finalist& finalist : std::span(finalists_).subspan(1))
    all.push_back({problem(), finalist.candidate});
  return all;
}

std::vector<Choice> Contest::contenders(size_t most) const {
  std::vector<std::pair<double, size_t>> by_gain;
  for (size_t i = 1; i < finalists_.size(); ++i) {
    double gain = 0;
    for (size_t call = 0; call < problem_.given_calls(); ++call)
      if (at(i, call).wins()) gain += problem_.calls[call].weight * (1 - at(i, call).ratio);
    if (gain > 0 || i == stored_.finalist) by_gain.emplace_back(gain, i);
  }
  std::ranges::sort(by_gain, std::greater());
  std::vector<Choice> chosen;
  for (size_t place = 0; place < by_gain.size(); ++place)
    if (const size_t i = by_gain[place].second;
        (place < most || i == stored_.finalist) && !finalists_[i].has_lost())
      chosen.push_back({problem(), finalists_[i].candidate});
  return chosen;
}

void Contest::report(int candidate, size_t call, const Timing& timing) {
  const size_t finalist = enter(candidate);
  for (Finalist& own : finalists_) own.by_call.resize(problem_.calls.size());
  finalists_[finalist].by_call[call] = problem_.candidates[candidate].gives_up_threads
                                           ? timing.comparison.without_threads()
                                           : timing.comparison;
  if (call >= problem_.given_calls()) return;
  entrants_.untuned_ns[call] = timing.untuned_ns;
  if (timing.is_used) used_.insert(finalist);
}

void Contest::decide() {
  for (Finalist& own : finalists_) own.by_call.resize(problem_.calls.size());
  if (champion_ && (!problem_.index_of(champion_->schedule) || !used_.contains(stored_.finalist))) {
    std::cerr << "note: the stored winner '" << champion_->schedule
              << "' stays, since this sweep cannot time it\n";
    return;
  }
  verdict_ = stride0::decide(problem_, finalists_, stored_.finalist);
}

bool Contest::is_retired(const Niche& old) const {
  return verdict_ && at(verdict_->finalist_for(problem_.calls[old.call]), old.call)
                         .beats(at(old.finalist, old.call));
}

/// A new niche takes the place of an old one only by beating it.
Verdict Contest::standing() const {
  Verdict all{verdict_.value_or(stored_).finalist};
  std::ranges::remove_copy_if(stored_.niches, std::back_inserter(all.niches),
                              [&](const Niche& old) { return is_retired(old); });
  const Verdict kept = all;
  for (const Niche& niche : verdict_.value_or(Verdict{}).niches)
    if (std::ranges::none_of(kept.niches, [&](const Niche& old) {
          return old.bytes.holds(problem_.calls[niche.call].bytes.most);
        }))
      all.niches.insert(all.niches.begin(), niche);
  return all;
}

std::vector<Choice> Contest::choices_of(const Verdict& verdict) const {
  std::vector<Choice> choices;
  choices.reserve(verdict.niches.size() + 1);
  for (const Niche& niche : verdict.niches)
    choices.push_back({problem(), finalists_[niche.finalist].candidate, niche.bytes});
  if (verdict.finalist != 0) choices.push_back({problem(), finalists_[verdict.finalist].candidate});
  return choices;
}

std::vector<Choice> Contest::winners() const { return choices_of(standing()); }
std::vector<Choice> Contest::stored_winners() const { return choices_of(stored_); }

CallOutcome Contest::outcome_of(size_t finalist, size_t call) const {
  const double ns = entrants_.untuned_ns[call];
  return {{ns, at(finalist, call).wins() ? ns * at(finalist, call).ratio : ns},
          to_string(problem_.calls[call].shapes),
          problem_.candidates[finalists_[finalist].candidate].schedule};
}

Record Contest::record_of(const Niche& niche, const char* outcome) const {
  const CallOutcome own = outcome_of(niche.finalist, niche.call);
  return {problem_.key, own.shapes,     own.schedule,   outcome,
          own.tuned_ns, own.untuned_ns, current_time(), niche.bytes};
}

std::vector<Record> Contest::records() const {
  std::vector<Record> records;
  for (const Niche& old : stored_.niches)
    if (is_retired(old)) records.push_back(record_of(old, "retired"));
  const Verdict now = standing();
  if (now.finalist != stored_.finalist || !has_a_record_) {
    records.push_back(record_of({now.finalist, {}, 0}, "winner"));
    if (now.finalist == 0) records.back().untuned_ns = 0;
    if (now.finalist == 0 && !problem_.can_store_untuned) records.back().outcome = "retired";
  }
  for (const Niche& niche : now.niches)
    if (std::ranges::count(stored_.niches, niche) == 0)
      records.push_back(record_of(niche, "winner"));
  return records;
}

std::vector<CallOutcome> Contest::outcomes() const {
  const Verdict now = standing();
  std::vector<CallOutcome> all;
  for (size_t call = 0; call < problem_.given_calls(); ++call) {
    const size_t finalist = now.finalist_for(problem_.calls[call]);
    all.emplace_back(outcome_of(finalist, call)).is_niche = finalist != now.finalist;
    if (finalist == 0 && champion_ && !verdict_) all.back().schedule = champion_->schedule;
  }
  return all;
}

}  // namespace stride0
