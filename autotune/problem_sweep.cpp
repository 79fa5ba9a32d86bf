#include "autotune/problem_sweep.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <numeric>
#include <set>

#include "autotune/finals.h"
#include "autotune/search.h"
#include "support/text.h"

namespace stride0 {
namespace {

constexpr int search_rounds = 5;
constexpr size_t challengers = 4;
/// Only this many of them go on to the guards.
constexpr size_t most_contenders = 3;
/// A candidate that has not done better in the search is not worth the finals' time.
constexpr double hopeful_ratio = 0.985;
constexpr const char* endless_advice =
    "; a loop may never end on random arguments, and --shapes can give integers other values";

class ProblemSweep {
 public:
  ProblemSweep(const TuningProblem& problem, CandidateSource& source, const Turn& turn,
               ProblemOutcome& outcome)
      : turn_(turn),
        outcome_(outcome),
        trials_(problem, source, turn.options.trial_seconds),
        problem_(trials_.problem()),
        given_(std::ranges::count(problem_.calls, false, &TrialCall::is_guard)),
        search_(problem_.candidates, turn.options.exhaustive),
        untuned_ns_(problem_.calls.size()) {
    trials_.cut_off_in(turn.cut_off - turn.progress.elapsed());
  }

  void resume(const Database& database) {
    for (const Record& winner : database.winners())
      if (winner.key == outcome_.key) stored_.push_back(winner);
    std::set<int> struck_once;
    std::map<int, std::map<size_t, double>> found;
    for (const Record& record : database.records) {
      if (record.key != outcome_.key || record.outcome == "winner" || record.outcome == "retired")
        continue;
      const std::optional<int> index = index_of(record);
      const size_t call = call_of(record);
      if (!index || call == given_) continue;
      if (record.outcome == "unused" || (record.outcome == "ok" && record.untuned_ns > 0)) {
        found[*index][call] = record.outcome == "ok" ? record.ns / record.untuned_ns : INFINITY;
        continue;
      }
      // The machine may have been at fault, with a full disk or too little memory.
      const bool struck = record.outcome == "crashed" || record.outcome == "timeout";
      if (*index != 0 && record.outcome != "failed" &&
          (!struck || !struck_once.insert(*index).second))
        failed_.insert(*index);
    }
    for (const auto& [candidate, ratios] : found)
      if (ratios.size() == given_ && !failed_.contains(candidate)) report(candidate, ratios);
    for (const int candidate : failed_) search_.report(candidate, INFINITY);
    outcome_.resumed = search_.measured();
  }

  void run() {
    for (std::vector<int> next = search_.upcoming(); !next.empty(); next = search_.upcoming()) {
      if (!turn_.options.exhaustive && search_.measured() >= 2 &&
          turn_.progress.elapsed() + seconds_for_the_finals() > turn_.deadline)
        break;
      if (!measure(next)) break;
    }
    if (ratios_.contains(0) && outcome_.failure.empty()) hold_finals();
    if (!outcome_.calls.empty()) outcome_.limit = trials_.limit();
  }

 private:
  [[nodiscard]] std::optional<int> index_of(const Record& record) const {
    const auto found =
        std::ranges::find(problem_.candidates, record.schedule, &Candidate::schedule);
    if (found == problem_.candidates.end()) return std::nullopt;
    return static_cast<int>(found - problem_.candidates.begin());
  }

  /// `given_` if it is for none of the user's calls.
  [[nodiscard]] size_t call_of(const Record& record) const {
    size_t call = 0;
    while (call < given_ && to_string(problem_.calls[call].shapes) != record.shapes) ++call;
    return call;
  }

  [[nodiscard]] Record record_of(int candidate, size_t call, const std::string& verdict,
                                 double ratio) const {
    const double untuned_ns = ratio > 0 ? untuned_ns_[call] : 0;
    return {outcome_.key, to_string(problem_.calls[call].shapes),
            problem_.candidates[candidate].schedule, verdict, ratio * untuned_ns, untuned_ns,
            current_time()};
  }

  void store(const Record& record, const std::string& detail = "") {
    Database::append(turn_.options.database, {record});
    turn_.progress.measured(problem_.label, record, detail);
  }

  // The search.

  /// A call that the candidate does not suit has an infinite ratio, and stays as it is.
  double report(int candidate, const std::map<size_t, double>& by_call) {
    double time = 0;
    double weight = 0;
    bool is_used = false;
    for (const auto& [call, ratio] : by_call) {
      is_used |= std::isfinite(ratio);
      time += problem_.calls[call].weight * (std::isfinite(ratio) ? ratio : 1);
      weight += problem_.calls[call].weight;
    }
    const double overall = is_used ? time / weight : INFINITY;
    ratios_[candidate] = by_call;
    search_.report(candidate, overall);
    return overall;
  }

  /// Measures the first of them. False if the search cannot go on.
  bool measure(const std::vector<int>& upcoming) {
    const int candidate = upcoming[0];
    const std::vector<int> pair = candidate == 0 ? std::vector{0} : std::vector{0, candidate};
    std::map<size_t, double> by_call;
    for (size_t call = 0; call < given_; ++call) {
      const Trials::Result result = trials_.run(pair, search_rounds, call, upcoming);
      if (result.outcome != "ok") return fail(candidate, call, result);
      const bool is_used = !result.times.back().empty();
      if (is_used) untuned_ns_[call] = median(result.times[0]);
      by_call[call] = is_used ? Comparison::of(result.times.back(), result.times[0]).ratio : INFINITY;
      store(record_of(candidate, call, is_used ? "ok" : "unused", is_used ? by_call[call] : 0),
            is_used ? "" : "it does not suit these shapes");
    }
    outcome_.ratios.push_back(report(candidate, by_call));
    return true;
  }

  bool fail(int candidate, size_t call, const Trials::Result& result) {
    const bool is_late = result.outcome == "late";
    if (candidate == 0 && (!is_late || turn_.must_finish)) {
      outcome_.never_returned = is_late || result.outcome == "timeout";
      outcome_.failure = (is_late ? "it needs a larger budget" : result.detail) +
                         (outcome_.never_returned ? endless_advice : "");
    }
    if (is_late) return false;
    failed_.insert(candidate);
    search_.report(candidate, INFINITY);
    outcome_.ratios.push_back(INFINITY);
    store(record_of(candidate, call, result.outcome, 0), result.detail);
    return candidate != 0;
  }

  // The finals.

  [[nodiscard]] int final_rounds() const { return std::ranges::max(untuned_ns_) > 2e6 ? 7 : 15; }

  [[nodiscard]] double seconds_for_the_finals() const {
    const double one_turn = std::max(2e-9 * std::ranges::max(untuned_ns_), 1.5e-3);
    const auto turns = static_cast<double>(hopefuls().size() * (given_ + problem_.calls.size()));
    return turns * final_rounds() * one_turn;
  }

  /// The best on all of the user's calls together, and the best on each.
  [[nodiscard]] std::vector<int> hopefuls() const {
    std::vector<int> chosen;
    const auto consider = [&](int candidate) {
      const auto is_hopeful = [](const auto& own) { return own.second < hopeful_ratio; };
      if (std::ranges::any_of(ratios_.at(candidate), is_hopeful) &&
          std::ranges::count(chosen, candidate) == 0)
        chosen.push_back(candidate);
    };
    const std::vector<int> ranking = search_.ranking();
    for (const int candidate : ranking)
      if (chosen.size() < challengers) consider(candidate);
    for (size_t call = 0; call < given_ && !ranking.empty(); ++call)
      consider(std::ranges::min(ranking, {}, [&](int own) { return ratios_.at(own).at(call); }));
    return chosen;
  }

  size_t enter(int candidate) {
    const auto found = std::ranges::find(finalists_, candidate, &Finalist::candidate);
    if (found != finalists_.end()) return found - finalists_.begin();
    finalists_.push_back({candidate, {problem_.calls.size(), std::nullopt}});
    return finalists_.size() - 1;
  }

  /// Times those finalists, of which the first is the untuned choice, on one call. The worse of two
  /// timings counts. False if none of the others suits the call.
  bool time(const std::vector<size_t>& chosen, size_t call) {
    std::vector<int> candidates(chosen.size());
    std::ranges::transform(chosen, candidates.begin(),
                           [&](size_t i) { return finalists_[i].candidate; });
    const Trials::Result result = trials_.run(candidates, final_rounds(), call);
    if (result.outcome == "wrong" || result.outcome == "crashed") outcome_.failure = result.detail;
    if (result.outcome != "ok") return false;
    if (!result.times[0].empty()) untuned_ns_[call] = median(result.times[0]);
    for (size_t i = 0; i < chosen.size(); ++i) {
      const Comparison found = i == 0 || result.times[i].empty()
                                   ? Comparison{}
                                   : Comparison::of(result.times[i], result.times[0]);
      std::optional<Comparison>& own = finalists_[chosen[i]].by_call[call];
      if (!own || (own->wins() && found.ratio > own->ratio)) own = found;
      if (!result.times[i].empty()) used_.insert(candidates[i]);
    }
    return true;
  }

  /// Those that have won on one of the user's calls, best first, after the untuned choice.
  [[nodiscard]] std::vector<size_t> contenders() const {
    std::vector<std::pair<double, size_t>> by_gain;
    for (size_t i = 1; i < finalists_.size(); ++i) {
      double gain = 0;
      for (size_t call = 0; call < given_; ++call)
        if (const auto& own = finalists_[i].by_call[call]; own && own->wins())
          gain += problem_.calls[call].weight * (1 - own->ratio);
      if (gain > 0) by_gain.emplace_back(gain, i);
    }
    std::ranges::sort(by_gain, std::greater());
    std::vector<size_t> chosen = {0};
    for (const auto& [gain, i] : by_gain) chosen.push_back(i);
    return chosen;
  }

  void hold_finals() {
    enter(0);
    size_t incumbent = 0;
    const auto whole = std::ranges::find(stored_, ByteRange{}, &Record::bytes);
    for (const Record& winner : stored_) {
      const auto is_in_it = [&](const TrialCall& call) { return winner.bytes.holds(call.bytes); };
      const std::optional<int> index = index_of(winner);
      if (!index || failed_.contains(*index)) continue;
      if (!winner.bytes.exists()) incumbent = enter(*index);
      if (std::ranges::any_of(std::span(problem_.calls).first(given_), is_in_it)) enter(*index);
    }
    for (const int candidate : hopefuls()) enter(candidate);

    std::vector<size_t> all(finalists_.size());
    std::iota(all.begin(), all.end(), 0);
    for (size_t call = 0; call < given_; ++call)
      if ((all.size() > 1 || untuned_ns_[call] == 0) && !time(all, call)) return;
    if (whole != stored_.end() && whole->schedule != problem_.candidates[0].schedule &&
        !failed_.contains(index_of(*whole).value_or(-1)) && !used_.contains(index_of(*whole).value_or(-1)))
      return keep(*whole);

    std::vector<size_t> guarded = contenders();
    guarded.resize(std::min(guarded.size(), 1 + most_contenders));
    if (std::ranges::count(guarded, incumbent) == 0) guarded.push_back(incumbent);
    for (size_t call = given_; call < problem_.calls.size(); ++call) {
      // One loss settles it.
      std::erase_if(guarded, [&](size_t i) {
        return std::ranges::any_of(finalists_[i].by_call, [](auto own) { return own && own->loses(); });
      });
      if (guarded.size() > 1) time(guarded, call);
    }
    // A machine's mood can last a while, so a win must come twice.
    const std::vector<size_t> winning = contenders();
    for (size_t call = 0; call < given_ && winning.size() > 1; ++call)
      if (!time(winning, call)) return;
    if (outcome_.failure.empty()) announce(decide(problem_, finalists_, incumbent));
  }

  void keep(const Record& winner) {
    std::cerr << "note: the stored winner '" << winner.schedule
              << "' stays, since this sweep cannot time it\n";
    outcome_.calls = {{outcome_.shapes, winner.schedule, untuned_ns_[0], untuned_ns_[0]}};
  }

  void announce(const Verdict& verdict) {
    const auto comparison = [&](size_t finalist, size_t call) {
      return finalists_[finalist].by_call[call].value_or(Comparison{});
    };
    const auto ratio = [&](size_t finalist, size_t call) {
      return comparison(finalist, call).wins() ? comparison(finalist, call).ratio : 1;
    };
    std::vector<Record> records;
    for (const Record& old : stored_) {
      const auto own = std::ranges::find(finalists_, index_of(old), &Finalist::candidate);
      for (size_t call = 0; call < given_ && own != finalists_.end(); ++call) {
        const TrialCall& at = problem_.calls[call];
        if (!old.bytes.holds(at.bytes) ||
            !comparison(verdict.finalist_for(at), call).beats(comparison(own - finalists_.begin(), call)))
          continue;
        records.emplace_back(record_of(own->candidate, call, "retired", 0)).bytes = old.bytes;
        break;
      }
    }
    const auto crown = [&](size_t finalist, size_t call, ByteRange bytes) {
      records
          .emplace_back(
              record_of(finalists_[finalist].candidate, call, "winner", ratio(finalist, call)))
          .bytes = bytes;
    };
    crown(verdict.finalist, 0, {});
    if (verdict.finalist == 0) records.back().untuned_ns = 0;
    for (const auto& [finalist, bytes, call] : verdict.niches) crown(finalist, call, bytes);
    Database::append(turn_.options.database, records);

    for (size_t call = 0; call < given_; ++call) {
      const size_t finalist = verdict.finalist_for(problem_.calls[call]);
      outcome_.calls.push_back({to_string(problem_.calls[call].shapes),
                                problem_.candidates[finalists_[finalist].candidate].schedule,
                                untuned_ns_[call], untuned_ns_[call] * ratio(finalist, call),
                                finalist != verdict.finalist});
    }
  }

  const Turn& turn_;
  ProblemOutcome& outcome_;
  Trials trials_;
  const TuningProblem& problem_;
  size_t given_;  // the calls that are not guards
  Search search_;
  std::vector<Record> stored_;                      // the winners of earlier sweeps
  std::vector<double> untuned_ns_;                  // by call
  std::map<int, std::map<size_t, double>> ratios_;  // by candidate and call
  std::set<int> failed_;
  std::vector<Finalist> finalists_;
  std::set<int> used_;  // the finalists that suit a call
};

}  // namespace

void sweep_problem(const TuningProblem& problem, CandidateSource& source, const Database& database,
                   const Turn& turn, ProblemOutcome& outcome) {
  ProblemSweep sweep(problem, source, turn, outcome);
  sweep.resume(database);
  sweep.run();
}

}  // namespace stride0
