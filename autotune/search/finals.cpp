#include "autotune/search/finals.h"

#include <deque>

#include "autotune/search/contest.h"

namespace stride0 {
namespace {

/// Of each problem, only this many go on to the validation shapes.
constexpr size_t most_contenders = 2;
constexpr size_t most_confirmed_calls = 8;
constexpr size_t most_doubted_winners = 5;
/// A whole function must gain this much.
constexpr double least_gain = 0.01;

class Finals {
 public:
  Finals(Session& session, const std::vector<Entrants>& entrants) : session_(session) {
    const std::vector<Record> winners = Database{session.records}.winners();
    for (const Entrants& own : entrants)
      contests_.emplace_back(session.problems[own.problem], own, winners);
  }

  std::vector<FunctionOutcome> hold() {
    if (std::ranges::all_of(session_.calls,
                            [&](const Session::Call& call) { return time_finalists(call); })) {
      validate();
      for (Contest& contest : contests_) contest.decide();
      if (session_.seconds_left() > 2 * seconds_to_confirm()) drop_winners_that_slow_the_rest();
    }
    std::vector<FunctionOutcome> wholes = confirm();
    if (has_failed_) return {};
    for (const Contest& contest : contests_) {
      ProblemOutcome& outcome = session_.outcomes[contest.problem()];
      session_.store(contest.records());
      outcome.calls = contest.outcomes();
      for (size_t i = 0; i < wholes.size(); ++i)
        if (session_.at(session_.calls[i].place)
                .is_the_same_as(session_.at({contest.problem(), 0})))
          outcome.whole = wholes[i];
    }
    return wholes;
  }

 private:
  static int rounds_for(double call_ns) { return Session::rounds_for(call_ns, 5, 15); }
  static int processes_for(double call_ns) { return call_ns < 3e7 ? 3 : 1; }
  Contest& contest_of(int problem) {
    return *std::ranges::find(contests_, problem, &Contest::problem);
  }

  /// A winner that crashes or is wrong is a fault of ours, which the user must hear of.
  bool is_good(const Trials::Result& result) {
    if (result.outcome == "wrong" || result.outcome == "crashed") {
      session_.outcomes[0].failure = result.detail;
      has_failed_ = true;
    }
    return result.is_ok() && !result.was_busy;
  }

  /// `places` has the call's place among those of each problem.
  bool time(const std::map<int, int>& places, const std::vector<Choice>& choices, int rounds) {
    if (choices.empty()) return true;
    const CallOf call{choices[0].problem, places.at(choices[0].problem)};
    Trials::Result result = session_.trials.compare(call, choices, rounds);
    if (result.was_busy && !session_.was_busy)
      result = session_.trials.compare(call, choices, rounds);
    was_busy_ |= result.was_busy && !session_.at(call).is_for_validation();
    if (!is_good(result)) return false;
    std::vector<Choice> doubtful;
    for (size_t i = 0; i < choices.size(); ++i) {
      contest_of(choices[i].problem)
          .report(choices[i].candidate, places.at(choices[i].problem), result.each[i]);
      if (result.each[i].comparison.may_hide_a_loss()) doubtful.push_back(choices[i]);
    }
    if (session_.at(call).is_for_validation() && rounds <= rounds_for(0))
      time(places, doubtful, std::max(3 * rounds, rounds_for(0) + 1));
    return true;
  }

  bool time_finalists(const Session::Call& call) {
    std::vector<Choice> choices;
    for (const Contest& contest : contests_)
      if (call.problems.contains(contest.problem()))
        std::ranges::copy(contest.finalists(), std::back_inserter(choices));
    return time(call.problems, choices, rounds_for(call.ns));
  }

  /// One that the time does not reach keeps its winner to the user's own sizes.
  void validate() {
    std::vector<Session::Call> calls;
    for (const Contest& contest : contests_) {
      if (contest.contenders(most_contenders).empty()) continue;
      TuningProblem& problem = session_.problems[contest.problem()];
      session_.source.add_validation_shapes(problem);
      for (auto i = static_cast<int>(problem.given_calls()); i < std::ssize(problem.calls); ++i)
        session_.enter({contest.problem(), i}, calls);
    }
    session_.trials.restart();
    for (const Session::Call& call : calls) {
      // A whole function has no winner for some sizes only.
      if (session_.seconds_left() < seconds_to_confirm() &&
          !session_.problems[0].is_whole_function() && !session_.problems[0].is_made_up)
        return;
      std::vector<Choice> choices;
      for (const auto& [problem, place] : call.problems)
        std::ranges::copy(contest_of(problem).contenders(most_contenders),
                          std::back_inserter(choices));
      const TrialCall& lead = session_.at({call.place.problem, 0});
      const double scale = static_cast<double>(session_.at(call.place).bytes.most) /
                           static_cast<double>(lead.bytes.most);
      time(call.problems, choices, rounds_for(session_.calls[0].ns * scale));
    }
  }

  /// With each problem's winners, or those that were stored for which `is_old` holds.
  template <typename IsOld>
  [[nodiscard]] Contender contender_for(const TrialCall& call, IsOld is_old) const {
    Contender contender{call.function};
    for (const Contest& contest : contests_) {
      const TuningProblem& problem = session_.problems[contest.problem()];
      if (std::ranges::count(problem.calls, call.function, &TrialCall::function) == 0) continue;
      for (const Choice& choice : is_old(contest) ? contest.stored_winners() : contest.winners()) {
        if (problem.is_whole_function()) return {problem.candidates[choice.candidate].place};
        contender.choices.push_back(choice);
      }
    }
    return contender;
  }

  /// A stage may gain by leaving its results where the next finds them late.
  void drop_winners_that_slow_the_rest() {
    const Session::Call& call = session_.calls[0];
    std::vector<Contest*> doubted;
    std::vector<Contender> contenders = {
        contender_for(session_.at(call.place), [](const Contest&) { return false; })};
    for (Contest& contest : contests_) {
      if (!contest.has_changed() || !call.problems.contains(contest.problem()) ||
          doubted.size() == most_doubted_winners)
        continue;
      doubted.push_back(&contest);
      contenders.push_back(contender_for(session_.at(call.place),
                                         [&](const Contest& own) { return &own == &contest; }));
    }
    if (doubted.size() < 2) return;
    const Trials::Result result = session_.trials.race(call.place, contenders, rounds_for(call.ns));
    for (size_t i = 0; i < doubted.size() && is_good(result); ++i)
      if (result.each[i + 1].comparison.beats({}, least_gain)) doubted[i]->withdraw();
  }

  [[nodiscard]] std::span<const Session::Call> confirmed_calls() const {
    return std::span(session_.calls).first(std::min(session_.calls.size(), most_confirmed_calls));
  }
  [[nodiscard]] double seconds_to_confirm() const {
    double seconds = 0;
    for (const Session::Call& call : confirmed_calls())
      seconds += processes_for(call.ns) *
                 (0.05 + 2.5 * (rounds_for(call.ns) + 3) * Session::seconds_for_a_turn(call.ns));
    return seconds;
  }

  /// Against the function without any tuning.
  struct Standing {
    double untuned_ns;
    Comparison before;
    Comparison after;
  };

  /// Each process has its luck, so the middle one counts. None if the machine was too busy, or the
  /// time ran out.
  std::optional<Standing> standing_at(const Session::Call& call) {
    const TrialCall& own = session_.at(call.place);
    const Contender all[] = {{own.original},
                             contender_for(own, [](const Contest&) { return true; }),
                             contender_for(own, [](const Contest&) { return false; })};
    std::vector<Contender> distinct;
    for (const Contender& contender : all)
      if (std::ranges::count(distinct, contender) == 0) distinct.push_back(contender);
    if (distinct.size() == 1) return Standing{call.ns};
    std::vector<Standing> found;
    const int wanted = processes_for(call.ns);
    for (int attempt = 0; attempt < wanted + 2 && std::ssize(found) < wanted; ++attempt) {
      session_.trials.restart();
      const Trials::Result result =
          session_.trials.race(call.place, distinct, rounds_for(call.ns) + 2);
      const auto of = [&](const Contender& contender) {
        return result.each[std::ranges::find(distinct, contender) - distinct.begin()].comparison;
      };
      if (is_good(result)) found.push_back({result.call_ns, of(all[1]), of(all[2])});
      if (!result.is_ok()) return std::nullopt;
    }
    was_busy_ |= std::ssize(found) < wanted;
    if (std::ssize(found) < wanted) return std::nullopt;
    const auto gain = [](const Standing& one) { return one.before.ratio / one.after.ratio; };
    std::ranges::sort(found, {}, gain);
    Standing middle = found[found.size() / 2];
    middle.after.noise =
        std::max(middle.after.noise / std::sqrt(wanted), (gain(middle) - gain(found[0])) / 2);
    middle.before.noise /= std::sqrt(wanted);
    return middle;
  }

  std::vector<FunctionOutcome> confirm() {
    std::vector<std::optional<Standing>> standings;
    Comparison before{0, 0};
    Comparison after{0, 0};
    for (const Session::Call& call : confirmed_calls()) {
      const Standing own = standings.emplace_back(standing_at(call)).value_or(Standing{});
      const double weight = session_.at(call.place).weight;
      before.add(weight, own.before);
      after.add(weight, own.after);
    }
    const bool is_confirmed =
        std::ranges::count(standings, false, &std::optional<Standing>::has_value) == 0 &&
        after.beats(before, least_gain);
    for (Contest& contest : contests_)
      if (!is_confirmed) contest.withdraw();

    std::vector<FunctionOutcome> wholes;
    for (const Session::Call& call : confirmed_calls()) {
      const Standing own = standings[wholes.size()].value_or(Standing{call.ns});
      const Comparison now = is_confirmed ? own.after : own.before;
      const TrialCall& trial = session_.at(call.place);
      wholes.push_back(
          {{own.untuned_ns, own.untuned_ns * (now.ratio < 1 - least_gain ? now.ratio : 1)},
           trial.original,
           trial.label,
           to_string(trial.shapes),
           {},
           !is_confirmed && (was_busy_ || session_.was_busy)});
    }
    if (!session_.problems[0].is_whole_function())
      wholes[0].limit = session_.trials.limit(session_.calls[0].place);
    return wholes;
  }

  Session& session_;
  std::deque<Contest> contests_;  // the heaviest first
  bool was_busy_ = false;
  bool has_failed_ = false;
};

}  // namespace

std::vector<FunctionOutcome> hold_finals(Session& session, const std::vector<Entrants>& entrants) {
  return Finals(session, entrants).hold();
}

}  // namespace stride0
