#include "autotune/search/problem_sweep.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "autotune/search/finals.h"
#include "autotune/search/search.h"
#include "autotune/search/verdict.h"
#include "support/text.h"

namespace stride0 {
namespace {

constexpr int search_rounds = 5;
constexpr size_t challengers = 4;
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
        given_(problem_.given_calls()),
        search_(problem_.candidates, turn.options.exhaustive),
        entrants_{.untuned_ns = std::vector<double>(problem_.calls.size())} {
    trials_.cut_off_in(turn.cut_off - turn.progress.elapsed());
  }

  void resume(const Database& database) {
    for (const Record& winner : database.winners())
      if (winner.key == outcome_.key) entrants_.stored.push_back(winner);
    std::set<int> struck_once;
    std::map<int, std::map<size_t, double>> found;
    for (const Record& record : database.records) {
      if (record.key != outcome_.key || record.outcome == "winner" || record.outcome == "retired")
        continue;
      const std::optional<int> index = problem_.index_of(record.schedule);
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
        entrants_.failed.insert(*index);
    }
    for (const auto& [candidate, ratios] : found)
      if (ratios.size() == given_ && !entrants_.failed.contains(candidate))
        report(candidate, ratios);
    for (const int candidate : entrants_.failed) search_.report(candidate, INFINITY);
    outcome_.resumed = search_.measured();
    entrants_.hopefuls = hopefuls();
  }

  void run() {
    for (std::vector<int> next = search_.upcoming(); !next.empty(); next = search_.upcoming()) {
      if (!turn_.options.exhaustive && search_.measured() >= 2 &&
          turn_.progress.elapsed() + seconds_for_finals(problem_, entrants_) > turn_.deadline)
        break;
      if (!measure(next)) break;
      entrants_.hopefuls = hopefuls();
    }
    if (ratios_.contains(0) && outcome_.failure.empty())
      Database::append(turn_.options.database, hold_finals(trials_, entrants_, outcome_));
    if (!outcome_.calls.empty()) outcome_.limit = trials_.limit();
  }

 private:
  /// `given_` if it is for none of the user's calls.
  [[nodiscard]] size_t call_of(const Record& record) const {
    size_t call = 0;
    while (call < given_ && to_string(problem_.calls[call].shapes) != record.shapes) ++call;
    return call;
  }

  [[nodiscard]] Record record_of(int candidate, size_t call, const std::string& verdict,
                                 double ratio) const {
    const double untuned_ns = ratio > 0 ? entrants_.untuned_ns[call] : 0;
    return {outcome_.key,
            to_string(problem_.calls[call].shapes),
            problem_.candidates[candidate].schedule,
            verdict,
            ratio * untuned_ns,
            untuned_ns,
            current_time()};
  }

  void store(const Record& record, const std::string& detail = "") {
    Database::append(turn_.options.database, {record});
    turn_.progress.measured(problem_.label, record, detail);
  }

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
      if (is_used) entrants_.untuned_ns[call] = median(result.times[0]);
      by_call[call] =
          is_used ? Comparison::of(result.times.back(), result.times[0]).ratio : INFINITY;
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
    entrants_.failed.insert(candidate);
    search_.report(candidate, INFINITY);
    outcome_.ratios.push_back(INFINITY);
    store(record_of(candidate, call, result.outcome, 0), result.detail);
    return candidate != 0;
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

  const Turn& turn_;
  ProblemOutcome& outcome_;
  Trials trials_;
  const TuningProblem& problem_;
  size_t given_;
  Search search_;
  std::map<int, std::map<size_t, double>> ratios_;  // by candidate and call
  Entrants entrants_;
};

}  // namespace

void sweep_problem(const TuningProblem& problem, CandidateSource& source, const Database& database,
                   const Turn& turn, ProblemOutcome& outcome) {
  ProblemSweep sweep(problem, source, turn, outcome);
  sweep.resume(database);
  sweep.run();
}

}  // namespace stride0
