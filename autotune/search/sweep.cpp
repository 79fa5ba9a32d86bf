#include "autotune/search/sweep.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>
#include <utility>

#include "autotune/search/finals.h"
#include "support/error.h"

namespace stride0 {
namespace {

constexpr int rounds_for_the_users_records = 16;

/// Less would go to setting a group up.
constexpr double least_share_seconds = 2;
/// Of a group's problems, the heaviest.
constexpr size_t most_problems = 500;

/// Work that has begun may outlast the budget, but is then cut off.
double last_second(const SweepOptions& options) {
  return options.exhaustive ? INFINITY : std::max(options.budget_seconds * 1.25 + 5, 17.5);
}

/// A GPU's driver does not survive fork, so even its name is asked for in a worker.
std::string processor_of(const stride0_function& function) {
  Worker worker([&](const std::string&) { return device_name(function.device); });
  const Worker::Reply reply = worker.ask("name", 120);
  if (reply.outcome != "ok") refuse(reply.text);
  return reply.text;
}

double weight_of(const std::vector<TuningProblem>& group) {
  return std::transform_reduce(group.begin(), group.end(), 0.0, std::plus(),
                               std::mem_fn(&TuningProblem::weight));
}

/// Problems that have a call in common go together, the heaviest first.
std::vector<std::vector<TuningProblem>> groups_of(std::vector<TuningProblem> problems) {
  std::ranges::stable_sort(problems, std::greater(), &TuningProblem::weight);
  std::vector<size_t> leaders(problems.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](size_t i) {
    while (leaders[i] != i) i = leaders[i];
    return i;
  };
  std::map<std::pair<int, CallShapes>, size_t> first_with;
  for (size_t i = 0; i < problems.size(); ++i) {
    for (const TrialCall& call : std::span(problems[i].calls).first(problems[i].given_calls())) {
      const auto [first, second] = std::minmax(
          {leader_of(i),
           leader_of(first_with.try_emplace({call.function, call.shapes}, i).first->second)});
      leaders[second] = first;
    }
  }
  std::vector<std::vector<TuningProblem>> groups(problems.size());
  for (size_t i = 0; i < problems.size(); ++i)
    if (auto& group = groups[leader_of(i)]; group.size() < most_problems)
      group.push_back(std::move(problems[i]));
  std::erase_if(groups, [](const auto& group) { return group.empty(); });
  return groups;
}

}  // namespace

void Sweep::open_database(const std::vector<TuningProblem>& problems, CandidateSource& source) {
  Database database = Database::read(options_.database, false);
  Database::append(options_.database, {});
  if (problems.empty() || !processor_.empty()) return;
  for (const std::string& warning : database.warnings) std::cerr << warning << "\n";
  processor_ = processor_of(source.function(problems[0].calls[0].function));
  records_ = std::move(database.records);
  if (const size_t foreign = std::erase_if(
          records_, [&](const Record& record) { return record.key.processor != processor_; });
      foreign > 0)
    std::cerr << "note: the database has " << counted(foreign, "record")
              << " from another machine, which this sweep keeps but does not use\n";
}

void Sweep::tune(Group group, CandidateSource& source, double seconds,
                 std::span<ProblemOutcome> outcomes) {
  Session session{options_,
                  progress_,
                  source,
                  records_,
                  std::move(group),
                  outcomes,
                  progress_.elapsed() + seconds};
  for (int problem = 0; problem < std::ssize(session.problems); ++problem)
    for (int call = 0; std::cmp_less(call, session.problems[problem].given_calls()); ++call)
      session.enter({problem, call}, session.calls);
  std::ranges::stable_sort(session.calls, std::greater(), [&](const Session::Call& call) {
    return static_cast<float>(session.at(call.place).weight);
  });
  for (const Session::Call& call : session.calls) {
    const auto led =
        std::ranges::find_if(call.problems, [](const auto& own) { return own.second == 0; });
    if (led != call.problems.end()) source.add_samples(session.problems[led->first]);
  }
  session.trials.cut_off_in(last_second(options_) - progress_.elapsed());

  const std::vector<Entrants> entrants =
      search_jointly(session, options_.model.fitted_to(records_, rounds_for_the_users_records),
                     outcomes_.functions.empty());
  if (entrants.empty() || !options_.has_finals) return;
  for (const FunctionOutcome& whole : hold_finals(session, entrants)) {
    std::erase_if(outcomes_.functions, [&](const FunctionOutcome& old) {
      return old.function == whole.function && old.shapes == whole.shapes;
    });
    outcomes_.functions.push_back(whole);
  }
}

void Sweep::run(const std::vector<TuningProblem>& problems, CandidateSource& source, double part) {
  open_database(problems, source);
  std::set<std::pair<RecordKey, std::string>> tuned;
  for (const Record& winner : Database{records_}.winners())
    tuned.emplace(winner.key, winner.shapes);
  std::vector<Group> groups = groups_of(problems);
  for (Group& group : groups)
    for (TuningProblem& problem : group) problem.key.processor = processor_;
  const auto was_tuned = [&](const Group& group) {
    return std::ranges::any_of(group, [&](const TuningProblem& own) {
      return tuned.contains({own.key, to_string(own.calls[0].shapes)});
    });
  };
  // A rerun turns first to the groups that have no winner yet.
  std::ranges::stable_sort(groups, {}, [&](const Group& group) {
    return std::pair(was_tuned(group), -weight_of(group));
  });

  const double end = std::lerp(progress_.elapsed(), options_.budget_seconds, part);
  double weight_left = weight_of(problems);
  for (Group& group : groups) {
    const double claim = weight_of(group) / std::max(weight_left, weight_of(group));
    weight_left -= weight_of(group);
    const double left = end - progress_.elapsed();
    const bool is_reached = left > 0 || &group == groups.data() || options_.exhaustive;
    const bool waits = !is_reached && !was_tuned(group);
    for (const TuningProblem& own : group)
      outcomes_.problems.push_back({.label = own.calls[0].label,
                                    .key = own.key,
                                    .lines = own.lines,
                                    .work = own.work,
                                    .words = own.words,
                                    .shapes = to_string(own.calls[0].shapes),
                                    .is_waiting = waits});
    const std::span outcomes = std::span(outcomes_.problems).last(group.size());
    const int function = group[0].calls[0].original;
    if (endless_.contains(function)) {
      outcomes[0].never_returned = true;
      outcomes[0].failure = endless_[function];
    } else if (is_reached) {
      tune(std::move(group), source, std::min(left, std::max(left * claim, least_share_seconds)),
           outcomes);
      std::ranges::stable_sort(outcomes, std::greater(), [](const ProblemOutcome& own) {
        return std::pair(own.never_returned, own.share);
      });
      for (const ProblemOutcome& outcome : outcomes)
        if (!outcome.calls.empty() || !outcome.failure.empty()) progress_.finished(outcome);
      if (outcomes[0].never_returned) endless_[function] = outcomes[0].failure;
    }
  }
}

const Outcomes& Sweep::finish() {
  if (!outcomes_.problems.empty()) progress_.summarise(outcomes_);
  return outcomes_;
}

}  // namespace stride0
