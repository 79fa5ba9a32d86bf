#include "autotune/search/joint_search.h"

#include <deque>

#include "autotune/search/search.h"
#include "runtime/machine.h"
#include "support/text.h"

namespace stride0 {
namespace {

/// Of a call's time. A problem with less is left alone.
constexpr double least_share = 0.005;
/// A candidate must promise this part of it, divided by the seconds that the search may take.
constexpr double least_hope = 0.004;
/// A round takes the candidates that promise at least this part of what its best does.
constexpr double least_part_of_the_best = 0.15;
constexpr size_t challengers = 3;
/// A candidate that has not done better in the search is not worth the finals' time.
constexpr double hopeful_ratio = 0.98;
constexpr const char* endless_advice =
    "; a loop may never end on random arguments, and --shapes can give scalars other values";

/// One problem's part in the search.
struct Track : Entrants {
  double weight = 0;  // its measured part in the user's time
  std::optional<Search> search;
  std::map<int, std::map<size_t, double>> ratios;  // by candidate and call
  std::vector<Search::Proposal> proposals;
};

class JointSearch {
 public:
  explicit JointSearch(Session& session) : session_(session) {
    for (const TuningProblem& problem : session.problems)
      tracks_.push_back(
          {{static_cast<int>(tracks_.size()), std::vector<double>(problem.given_calls())}});
  }

  bool profile(bool must_finish) {
    for (Session::Call& call : session_.calls) {
      std::vector<Choice> choices;
      choices.reserve(call.problems.size());
      for (const auto& [problem, place] : call.problems) choices.push_back({problem, 0});
      const Trials::Result result = session_.trials.compare(call.place, choices, 3);
      if (!result.is_ok()) return fail(result, must_finish);
      call.ns = result.call_ns;
      session_.was_busy |= result.was_busy;
      weigh(call, result);
    }
    return true;
  }

  void prepare(const CostModel& model) {
    std::set<RecordKey> tuned;
    for (const Record& record : session_.records)
      if (record.outcome == "winner" && record.untuned_ns > 0) tuned.insert(record.key);
    for (Track& track : tracks_) {
      TuningProblem& problem = session_.problems[track.problem];
      if (outcome_of(track).share < least_share && !tuned.contains(problem.key) &&
          !session_.options.exhaustive && problem.calls.size() == 1)
        continue;
      session_.source.add_candidates(problem);
      track.search.emplace(problem, model);
      resume(track);
      session_.progress.expect(outcome_of(track).candidates = std::ranges::count(
                                   problem.candidates, false, &Candidate::is_redundant));
    }
    session_.trials.restart();
  }

  void run() {
    const double reserve = session_.options.exhaustive
                               ? 0
                               : std::min(seconds_for_finals(), 0.45 * session_.seconds_left());
    double longest_round = 0;
    for (bool is_first = true;; is_first = false) {
      const std::vector<Choice> choices = next_round();
      if (choices.empty()) return;
      const double start = session_.progress.elapsed();
      if ((!is_first && session_.seconds_left() < reserve + longest_round / 2) ||
          !measure(choices)) {
        for (const Track& track : tracks_)
          outcome_of(track).is_waiting =
              track.search && track.search->measured() == 1 && !track.proposals.empty() &&
              is_promising(track, track.proposals[0]) && outcome_of(track).share > 10 * least_share;
        return;
      }
      longest_round = std::max(longest_round * 0.8, session_.progress.elapsed() - start);
    }
  }

  std::vector<Entrants> entrants() {
    std::ranges::stable_sort(tracks_, std::greater(), &Track::weight);
    std::vector<Entrants> all;
    for (const Track& track : tracks_)
      if (track.search) all.emplace_back(track).hopefuls = hopefuls_of(track);
    return all;
  }

 private:
  [[nodiscard]] const TuningProblem& problem_of(const Track& track) const {
    return session_.problems[track.problem];
  }
  [[nodiscard]] ProblemOutcome& outcome_of(const Track& track) const {
    return session_.outcomes[track.problem];
  }

  bool fail(const Trials::Result& result, bool must_finish) {
    const bool is_late = result.outcome == "late";
    for (ProblemOutcome& outcome : session_.outcomes) outcome.is_waiting = is_late && !must_finish;
    if (is_late && !must_finish) return false;
    ProblemOutcome& outcome = session_.outcomes[0];
    outcome.never_returned = is_late || result.outcome == "timeout";
    outcome.failure = (is_late ? "it needs a larger budget" : result.detail) +
                      (outcome.never_returned ? endless_advice : "");
    return false;
  }

  /// Patterns of one kernel and size are timed together, and share that time as their guesses do.
  void weigh(const Session::Call& call, const Trials::Result& result) {
    const auto part_for = [&](int problem) {
      return session_.source.function(session_.at(call.place).function).device != nullptr
                 ? Part()
                 : part_of(session_.problems[problem], session_.at(call.place).function);
    };
    std::map<Part, double> guesses;
    for (const auto& [problem, place] : call.problems)
      guesses[part_for(problem)] += session_.problems[problem].weight;
    auto timing = result.each.begin();
    for (const auto& [problem, place] : call.problems) {
      const double share = std::min(timing->own_ns / result.call_ns, 1.0) *
                           session_.problems[problem].weight / guesses[part_for(problem)];
      tracks_[problem].untuned_ns[place] = timing++->untuned_ns;
      tracks_[problem].weight += share * session_.at(call.place).weight;
      if (place == 0) session_.outcomes[problem].share = share;
    }
  }

  /// What was measured on a busy machine counts only while it is still busy.
  void resume(Track& track) {
    const TuningProblem& problem = problem_of(track);
    std::map<int, std::map<size_t, double>> found;
    std::set<int> struck_once;
    bool is_described = false;
    for (const Record& record : session_.records) {
      if (record.key != problem.key) continue;
      const auto call = static_cast<size_t>(
          std::ranges::find(problem.calls, record.shapes,
                            [](const TrialCall& own) { return to_string(own.shapes); }) -
          problem.calls.begin());
      is_described |= record.outcome == "traits" && call == 0;
      const std::optional<int> index = problem.index_of(record.schedule);
      if (index.value_or(0) == 0 || call >= problem.given_calls()) continue;
      const bool is_timed =
          record.outcome == "ok" || (record.outcome == "busy" && session_.was_busy);
      if (record.outcome == "unused" || (is_timed && record.untuned_ns > 0))
        found[*index][call] = is_timed ? record.ns / record.untuned_ns : INFINITY;
      // The machine may have been at fault, with a full disk or too little memory.
      const bool struck = record.outcome == "crashed" || record.outcome == "timeout";
      if (record.outcome == "wrong" || (struck && !struck_once.insert(*index).second))
        track.failed.insert(*index);
    }
    for (const auto& [candidate, ratios] : found)
      if (ratios.size() == problem.given_calls() && !track.failed.contains(candidate))
        report(track, candidate, ratios);
    for (const int candidate : track.failed) track.search->report(candidate, INFINITY);
    outcome_of(track).resumed = track.search->measured() - 1;
    if (is_described) return;
    Record description = record_of(track, 0, 0, "traits", 1);
    description.schedule += ";" + join(problem.traits, " ");
    session_.store({description});
  }

  /// A call that the candidate does not suit has an infinite ratio, and stays as it is.
  double report(Track& track, int candidate, const std::map<size_t, double>& by_call) {
    double time = 0;
    double weight = 0;
    bool is_used = false;
    for (const auto& [call, ratio] : by_call) {
      is_used |= std::isfinite(ratio);
      time += problem_of(track).calls[call].weight * (std::isfinite(ratio) ? ratio : 1);
      weight += problem_of(track).calls[call].weight;
    }
    const double overall = is_used ? time / weight : INFINITY;
    track.ratios[candidate] = by_call;
    track.search->report(candidate, overall);
    track.proposals.clear();
    return overall;
  }

  [[nodiscard]] bool is_promising(const Track& track, const Search::Proposal& proposal) const {
    double all = 0;
    for (const TrialCall& call : problem_of(track).calls) all += call.weight;
    return session_.options.exhaustive ||
           proposal.hope * track.weight / all > least_hope / seconds_;
  }

  /// A long call costs more than compiling does, so each problem then gets one candidate at a time.
  std::vector<Choice> next_round() {
    const auto cores = static_cast<size_t>(runtime::machine().threads);
    const size_t depth = session_.calls[0].ns < 2e6 ? std::max<size_t>(cores, 4)
                                                    : (session_.calls[0].ns < 3e7 ? 2 : 1);
    struct Offer {
      double worth;
      Choice choice;
      bool needs_code;
    };
    std::vector<Offer> offers;
    for (Track& track : tracks_) {
      if (track.search && track.proposals.empty()) track.proposals = track.search->proposals(depth);
      for (const Search::Proposal& own : track.proposals)
        if (is_promising(track, own))
          offers.push_back(
              {own.hope * track.weight, {track.problem, own.candidate}, own.needs_code});
    }
    std::ranges::stable_sort(offers, std::greater(), &Offer::worth);
    std::vector<Choice> choices;
    size_t codes = 0;
    for (const auto& [worth, choice, needs_code] : offers) {
      const auto calls_of = [&](const Choice& own) {
        return std::span(session_.problems[own.problem].calls);
      };
      const bool fills_a_core = needs_code && codes % cores != 0;
      if ((worth < least_part_of_the_best * offers[0].worth && !(fills_a_core && depth > 2)) ||
          (needs_code && codes == 2 * cores) ||
          !std::ranges::equal(calls_of(choice), calls_of(offers[0].choice),
                              &TrialCall::is_the_same_as))
        continue;
      choices.push_back(choice);
      codes += needs_code ? 1 : 0;
    }
    return choices;
  }

  /// They all have the same calls. False if the time has run out.
  bool measure(const std::vector<Choice>& choices) {
    const int lead = choices[0].problem;
    std::vector<std::map<size_t, double>> ratios(choices.size());
    std::vector<std::pair<Record, int>> made;
    for (int call = 0; call < std::ssize(tracks_[lead].untuned_ns); ++call) {
      const Trials::Result result = session_.trials.compare(
          {lead, call}, choices, Session::rounds_for(session_.calls[0].ns, 2, 5));
      if (result.outcome == "late") return false;
      if (!result.is_ok() && choices.size() > 1)
        return std::ranges::all_of(choices, [&](const Choice& own) { return measure({own}); });
      if (!result.is_ok()) return strike(choices[0], call, result);
      for (size_t i = 0; i < choices.size(); ++i) {
        const auto& [untuned_ns, own_ns, comparison, is_used] = result.each[i];
        Track& track = tracks_[choices[i].problem];
        track.untuned_ns[call] = untuned_ns;
        ratios[i][call] = is_used ? comparison.ratio : INFINITY;
        made.emplace_back(record_of(track, choices[i].candidate, call,
                                    is_used ? (result.was_busy ? "busy" : "ok") : "unused",
                                    is_used ? comparison.ratio : 0),
                          track.problem);
      }
    }
    for (const auto& [record, problem] : made)
      store(record, problem, record.outcome == "unused" ? "it does not suit these shapes" : "");
    for (size_t i = 0; i < choices.size(); ++i)
      session_.outcomes[choices[i].problem].ratios.push_back(
          report(tracks_[choices[i].problem], choices[i].candidate, ratios[i]));
    return true;
  }

  bool strike(const Choice& choice, int call, const Trials::Result& result) {
    Track& track = tracks_[choice.problem];
    track.failed.insert(choice.candidate);
    outcome_of(track).ratios.push_back(report(track, choice.candidate, {}));
    store(record_of(track, choice.candidate, call, result.outcome, 0), track.problem,
          result.detail);
    return true;
  }

  [[nodiscard]] Record record_of(const Track& track, int candidate, size_t call,
                                 const std::string& outcome, double ratio) const {
    const TuningProblem& problem = problem_of(track);
    const double untuned_ns = ratio > 0 ? track.untuned_ns[call] : 0;
    return {problem.key,
            to_string(problem.calls[call].shapes),
            problem.candidates[candidate].schedule,
            outcome,
            ratio * untuned_ns,
            untuned_ns,
            current_time()};
  }

  void store(const Record& record, int problem, const std::string& detail) {
    session_.store({record});
    session_.progress.measured(session_.outcomes[problem], record, detail);
  }

  /// The best on all of the user's calls together, and the best on each.
  static std::vector<int> hopefuls_of(const Track& track) {
    std::vector<int> chosen;
    const auto consider = [&](int candidate) {
      const auto is_hopeful = [](const auto& own) { return own.second < hopeful_ratio; };
      if (std::ranges::any_of(track.ratios.at(candidate), is_hopeful) &&
          std::ranges::count(chosen, candidate) == 0)
        chosen.push_back(candidate);
    };
    std::vector<int> ranking = track.search->ranking();
    std::erase(ranking, 0);
    for (const int candidate : ranking)
      if (chosen.size() < challengers) consider(candidate);
    for (size_t call = 0; call < track.untuned_ns.size() && !ranking.empty(); ++call)
      consider(
          std::ranges::min(ranking, {}, [&](int own) { return track.ratios.at(own).at(call); }));
    return chosen;
  }

  /// Roughly. Validation shapes take about ten times what the first call does.
  [[nodiscard]] double seconds_for_finals() const {
    const auto turns = [](double ns, int contenders) {
      return contenders * (Session::rounds_for(ns, 5, 15) + 3) * Session::seconds_for_a_turn(ns);
    };
    double seconds = 0.7 + 10 * turns(session_.calls[0].ns, 3);
    for (const Session::Call& call : session_.calls) seconds += turns(call.ns, 12);
    return seconds;
  }

  Session& session_;
  double seconds_ = std::max(session_.seconds_left(), 10.0);
  std::deque<Track> tracks_;
};

}  // namespace

std::vector<Entrants> search_jointly(Session& session, const CostModel& model, bool must_finish) {
  JointSearch search(session);
  if (!search.profile(must_finish)) return {};
  search.prepare(model);
  search.run();
  return search.entrants();
}

}  // namespace stride0
