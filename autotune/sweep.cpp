#include "autotune/sweep.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <set>

#include "autotune/progress.h"
#include "autotune/search.h"
#include "support/error.h"

namespace stride0 {
namespace {

constexpr int search_rounds = 5;
constexpr int final_rounds = 15;
constexpr size_t challengers = 4;
constexpr double least_margin = 0.02;
constexpr const char* endless_advice =
    "; a loop may never end on random arguments, and --shapes can give integers other values";

std::vector<double> ratios_of(const std::vector<double>& times,
                              const std::vector<double>& yardstick) {
  std::vector<double> ratios(times.size());
  std::ranges::transform(times, yardstick, ratios.begin(), std::divides());
  return ratios;
}

class ProblemSweep {
 public:
  ProblemSweep(const TuningProblem& problem, CandidateSource& source, const SweepOptions& options,
               Progress& progress, ProblemOutcome& outcome)
      : problem_(problem),
        options_(options),
        progress_(progress),
        outcome_(outcome),
        trials_(problem, source, options.trial_seconds),
        search_(problem.candidates, options.exhaustive) {}

  void resume(const Database& database) {
    std::set<int> struck_once;
    for (const Record& record : database.records) {
      if (record.key != outcome_.key) continue;
      if (record.outcome == "winner") {
        if (!stored_winner_ || record.time >= stored_winner_->time) stored_winner_ = record;
        continue;
      }
      const std::optional<int> index = index_of(record);
      if (!index || record.shapes != outcome_.shapes) continue;
      if (record.outcome == "ok" && record.untuned_ns > 0) {
        search_.report(*index, record.ns / record.untuned_ns);
        continue;
      }
      // The machine may have been at fault, with a full disk or too little memory.
      const bool struck = record.outcome == "crashed" || record.outcome == "timeout";
      if (*index != 0 && record.outcome != "failed" &&
          (!struck || !struck_once.insert(*index).second))
        search_.report(*index, INFINITY);
    }
    outcome_.resumed = search_.measured();
  }

  void run(double deadline) {
    // The finals take about as long as this many trials do without compiling.
    constexpr double finals_in_trials = 8;
    double quickest_trial = 0;
    for (std::optional<int> next = search_.next(); next; next = search_.next()) {
      const double start = progress_.elapsed();
      if (!options_.exhaustive && search_.measured() >= 2 &&
          start + finals_in_trials * quickest_trial > deadline)
        break;
      measure(*next);
      if (!outcome_.failure.empty()) return;
      quickest_trial = last_timing_seconds_;
    }
    hold_finals();
    outcome_.limit = trials_.limit();
  }

 private:
  [[nodiscard]] std::optional<int> index_of(const Record& record) const {
    const auto found =
        std::ranges::find(problem_.candidates, record.schedule, &Candidate::schedule);
    if (found == problem_.candidates.end()) return std::nullopt;
    return static_cast<int>(found - problem_.candidates.begin());
  }

  void store(int candidate, const std::string& verdict, double ns, double untuned_ns,
             const std::string& detail) {
    const Record record{
        outcome_.key, outcome_.shapes, problem_.candidates[candidate].schedule, verdict, ns,
        untuned_ns,   current_time()};
    Database::append(options_.database, {record});
    if (verdict != "winner") progress_.measured(problem_.label, record, detail);
  }

  void measure(int candidate) {
    const Trials::Result result = trials_.run({0, candidate}, search_rounds);
    const bool ok = result.outcome == "ok";
    const double untuned_ns = ok ? median(result.times[0]) : 0;
    double ratio = INFINITY;
    if (ok) ratio = candidate == 0 ? 1 : median(ratios_of(result.times[1], result.times[0]));
    if (ok) last_timing_seconds_ = 2 * search_rounds * std::max(2 * untuned_ns * 1e-9, 1.5e-3);
    if (!ok && candidate == 0) {
      outcome_.never_returned = result.outcome == "timeout";
      outcome_.failure = result.detail + (outcome_.never_returned ? endless_advice : "");
    }
    search_.report(candidate, ratio);
    outcome_.ratios.push_back(ratio);
    store(candidate, result.outcome, ok ? ratio * untuned_ns : 0, untuned_ns, result.detail);
  }

  void hold_finals() {
    const std::optional<int> incumbent = stored_winner_ ? index_of(*stored_winner_) : 0;
    if (!incumbent || (*incumbent != 0 && trials_.run({*incumbent}, 1).outcome == "unused")) {
      std::cerr << "note: the stored winner '" << stored_winner_->schedule
                << "' stays, since this sweep cannot time it\n";
      outcome_.winner = stored_winner_->schedule;
      outcome_.untuned_ns = stored_winner_->untuned_ns;
      outcome_.tuned_ns = stored_winner_->ns;
      return;
    }
    std::vector<int> finalists = {*incumbent};
    if (*incumbent != 0) finalists.push_back(0);
    const size_t most = finalists.size() + challengers;
    for (const int candidate : search_.ranking())
      if (finalists.size() < most && std::ranges::count(finalists, candidate) == 0)
        finalists.push_back(candidate);
    const Trials::Result result = trials_.run(finalists, final_rounds);
    if (result.outcome != "ok") {
      outcome_.failure = result.detail;
      return;
    }
    const size_t winner = choose_finalist(result.times);
    const std::vector<double>& untuned = result.times[*incumbent == 0 ? 0 : 1];
    outcome_.winner = problem_.candidates[finalists[winner]].schedule;
    outcome_.untuned_ns = median(untuned);
    outcome_.tuned_ns = outcome_.untuned_ns * median(ratios_of(result.times[winner], untuned));
    store(finalists[winner], "winner", outcome_.tuned_ns, outcome_.untuned_ns, "");
  }

  const TuningProblem& problem_;
  const SweepOptions& options_;
  Progress& progress_;
  ProblemOutcome& outcome_;
  Trials trials_;
  Search search_;
  std::optional<Record> stored_winner_;
  double last_timing_seconds_ = 0;
};

/// A GPU's driver does not survive fork, so even its name is asked for in a worker.
std::string processor_of(const TuningProblem& problem, CandidateSource& source) {
  Worker worker([&](const std::string&) { return device_name(source.function(problem).device); });
  const Worker::Reply reply = worker.ask("name", 120);
  if (reply.outcome != "ok") refuse(reply.text);
  return reply.text;
}

}  // namespace

size_t choose_finalist(const std::vector<std::vector<double>>& times) {
  size_t winner = 0;
  double best = 1;
  for (size_t i = 1; i < times.size(); ++i) {
    std::vector<double> deviations = ratios_of(times[i], times[0]);
    const double ratio = median(deviations);
    for (double& deviation : deviations) deviation = std::abs(deviation - ratio);
    // About two standard errors of the median.
    const double noise =
        3.7 * median(deviations) / std::sqrt(static_cast<double>(deviations.size()));
    if (ratio >= best || ratio > 1 - std::max(least_margin, noise)) continue;
    winner = i;
    best = ratio;
  }
  return winner;
}

std::vector<ProblemOutcome> sweep(const std::vector<TuningProblem>& problems,
                                  CandidateSource& source, const SweepOptions& options) {
  const Database database = Database::read(options.database, false);
  for (const std::string& warning : database.warnings) std::cerr << warning << "\n";
  Database::append(options.database, {});
  if (problems.empty()) return {};
  const std::string processor = processor_of(problems[0], source);
  const auto foreign = std::ranges::count_if(
      database.records, [&](const Record& record) { return record.key.processor != processor; });
  if (foreign > 0)
    std::cerr << "note: the database has " << counted(foreign, "record")
              << " from another machine, which this sweep keeps but does not use\n";

  std::vector<ProblemOutcome> outcomes;
  size_t candidates = 0;
  for (const TuningProblem& problem : problems) {
    ProblemOutcome& outcome = outcomes.emplace_back(
        ProblemOutcome{problem.label, problem.key, to_string(problem.shapes)});
    outcome.key.processor = processor;
    candidates += outcome.candidates = problem.candidates.size();
  }
  // A rerun turns first to the problems that have no winner yet.
  std::vector<size_t> order(problems.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = i;
  std::ranges::stable_partition(order, [&](size_t i) {
    return std::ranges::none_of(database.records, [&](const Record& record) {
      return record.outcome == "winner" && record.key == outcomes[i].key;
    });
  });

  Progress progress(options, candidates);
  std::map<int, std::string> endless;  // by function; each of its problems would wait as long
  for (size_t done = 0; done < order.size(); ++done) {
    ProblemOutcome& outcome = outcomes[order[done]];
    const int function = problems[order[done]].function;
    outcome.never_returned = endless.contains(function);
    if (outcome.never_returned) {
      outcome.failure = endless[function];
      continue;
    }
    const double left = options.budget_seconds - progress.elapsed();
    if (left <= 0 && done > 0 && !options.exhaustive) continue;
    // Below a few seconds, a problem's share would go to setting it up.
    const double share =
        std::min(left, std::max(left / static_cast<double>(order.size() - done), 2.0));
    ProblemSweep problem(problems[order[done]], source, options, progress, outcome);
    problem.resume(database);
    problem.run(progress.elapsed() + share);
    progress.finished(outcome);
    if (outcome.never_returned) endless[function] = outcome.failure;
  }
  progress.summarise(outcomes);
  return outcomes;
}

}  // namespace stride0
