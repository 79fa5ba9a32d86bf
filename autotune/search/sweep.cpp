#include "autotune/search/sweep.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>

#include "autotune/search/problem_sweep.h"
#include "support/error.h"

namespace stride0 {
namespace {

/// Less would go to setting a problem up.
constexpr double least_share_seconds = 2;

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

}  // namespace

Database Sweep::open_database(const std::vector<TuningProblem>& problems, CandidateSource& source) {
  Database database = Database::read(options_.database, false);
  Database::append(options_.database, {});
  if (problems.empty() || !processor_.empty()) return database;
  for (const std::string& warning : database.warnings) std::cerr << warning << "\n";
  processor_ = processor_of(source.function(problems[0].calls[0].function));
  const auto foreign = std::ranges::count_if(
      database.records, [&](const Record& record) { return record.key.processor != processor_; });
  if (foreign > 0)
    std::cerr << "note: the database has " << counted(foreign, "record")
              << " from another machine, which this sweep keeps but does not use\n";
  return database;
}

void Sweep::run(const std::vector<TuningProblem>& problems, CandidateSource& source, double part) {
  const Database database = open_database(problems, source);
  const std::vector<Record> winners = database.winners();
  const size_t earlier = outcomes_.size();
  double weight_left = 0;
  for (const TuningProblem& problem : problems) {
    ProblemOutcome& outcome =
        outcomes_.emplace_back(ProblemOutcome{problem.label, problem.key, problem.work,
                                              problem.words, to_string(problem.calls[0].shapes)});
    outcome.key.processor = processor_;
    outcome.was_tuned_before = std::ranges::any_of(winners, [&](const Record& record) {
      return record.key == outcome.key && record.shapes == outcome.shapes;
    });
    progress_.expect(outcome.candidates =
                         std::ranges::count(problem.candidates, false, &Candidate::is_redundant));
    weight_left += problem.weight;
  }
  const std::span outcomes = std::span(outcomes_).subspan(earlier);
  // A rerun turns first to the problems that have no winner yet.
  std::vector<size_t> order(problems.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return std::pair(outcomes[i].was_tuned_before, -problems[i].weight);
  });

  const double end = std::lerp(progress_.elapsed(), options_.budget_seconds, part);
  for (const size_t i : order) {
    ProblemOutcome& outcome = outcomes[i];
    const double claim = problems[i].weight / std::max(weight_left, problems[i].weight);
    weight_left -= problems[i].weight;
    if (endless_.contains(outcome.label)) {
      outcome.never_returned = true;
      outcome.failure = endless_[outcome.label];
      continue;
    }
    const double left = end - progress_.elapsed();
    if (left <= 0 && i != order[0] && !options_.exhaustive) continue;
    const double share = std::min(left, std::max(left * claim, least_share_seconds));
    const bool is_alone = std::ranges::all_of(
        outcomes_, [](const ProblemOutcome& other) { return other.calls.empty(); });
    sweep_problem(
        problems[i], source, database,
        {options_, progress_, progress_.elapsed() + share, last_second(options_), is_alone},
        outcome);
    if (!outcome.calls.empty() || !outcome.failure.empty()) progress_.finished(outcome);
    if (outcome.never_returned) endless_[outcome.label] = outcome.failure;
  }
}

const std::vector<ProblemOutcome>& Sweep::finish() {
  if (!outcomes_.empty()) progress_.summarise(outcomes_);
  return outcomes_;
}

}  // namespace stride0
