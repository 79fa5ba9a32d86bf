#include "cli/tune.h"

#include <iostream>
#include <set>

#include "autotune/bundle/bundle.h"
#include "autotune/problems/subjects.h"
#include "autotune/problems/survey.h"
#include "autotune/report/report.h"
#include "autotune/search/sweep.h"
#include "cli/inputs.h"
#include "schedules/traits.h"
#include "support/error.h"

namespace stride0 {
namespace {

constexpr double part_for_whole_functions = 0.25;

std::unique_ptr<Subjects> subjects_of(const Arguments& arguments, int threads) {
  const std::vector<Target> targets = Target::parse_list(arguments.target);
  if (targets.size() > 1)
    throw UsageError("--target: tune one target at a time; a database can hold several");
  auto subjects = std::make_unique<Subjects>(
      targets[0],
      arguments.database.empty()
          ? std::vector<Processor>()
          : Winners(Database::read(arguments.database, false), targets, "").processors,
      threads);
  // A file of calls says which functions matter.
  for (const auto& [file, label, graph, calls, recorded] :
       import_functions(arguments, arguments.all_functions))
    if (arguments.calls.empty() || !calls.empty() || !recorded.empty())
      subjects->add(label, graph, calls, recorded);
  return subjects;
}

/// Before the sweep, so that a mistake costs neither its time nor a file.
void check_report(const Arguments& arguments) {
  const Path report = arguments.report;
  std::vector<std::string> inputs = arguments.modules;
  inputs.push_back(arguments.database);
  std::ranges::copy(arguments.calls, std::back_inserter(inputs));
  std::error_code unreadable;
  const auto place = [&](const Path& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path), unreadable);
  };
  for (const std::string& input : inputs)
    if (input != "-" && place(input) == place(report))
      throw UsageError(str("--report ", arguments.report, " would replace ", input));
  if (std::filesystem::is_directory(report, unreadable))
    refuse(arguments.report, ": cannot write it: it is a folder");
  if (!std::filesystem::exists(report, unreadable))
    const TemporaryFolder writable(std::filesystem::absolute(report).parent_path());
}

std::string compile_command_for(const Arguments& arguments) {
  std::vector<std::string> words = {"stride0", "compile"};
  std::ranges::copy(arguments.modules, std::back_inserter(words));
  if (!arguments.function.empty()) words.insert(words.end(), {"--function", arguments.function});
  if (arguments.target != "host") words.insert(words.end(), {"--target", arguments.target});
  for (const std::string& file : arguments.calls) words.insert(words.end(), {"--calls", file});
  words.insert(words.end(), {"--db", arguments.database, "-o", "out"});
  return join(words, " ", shell_word);
}

}  // namespace

void tune_command(const Arguments& arguments) {
  if (!arguments.report.empty()) check_report(arguments);
  const std::unique_ptr<Subjects> subjects = subjects_of(arguments, runtime::machine().threads);
  require_runnable(subjects->target());
  Sweep sweep({.database = arguments.database,
               .budget_seconds = arguments.budget,
               .exhaustive = arguments.exhaustive,
               .json = arguments.json,
               .model = shipped_cost_model(subjects->target()),
               .next_command = compile_command_for(arguments)});
  // The choice of stages comes first, since it decides which kernels there are.
  if (const std::vector<TuningProblem> wholes = subjects->function_problems(); !wholes.empty()) {
    sweep.run(wholes, *subjects, part_for_whole_functions);
    subjects->follow(
        {Database::read(arguments.database, true), {subjects->target()}, sweep.processor()});
  }
  sweep.run(subjects->problems(), *subjects);
  const Outcomes& outcomes = sweep.finish();
  if (outcomes.problems.empty() && !arguments.json)
    std::cout << "There is nothing to tune: these calls run no kernel\n";
  if (!arguments.report.empty()) write_file(arguments.report, html_report(outcomes));
  for (const ProblemOutcome& outcome : outcomes.problems) {
    if (outcome.failure.empty()) continue;
    const std::string message =
        str("could not tune ", outcome.label, " for ", outcome.shapes, ": ", outcome.failure);
    if (outcome.never_returned) refuse(message);
    throw std::runtime_error(message);
  }
}

void bundle_command(const Arguments& arguments) {
  constexpr int assumed_threads = 16;
  const std::unique_ptr<Subjects> subjects = subjects_of(arguments, assumed_threads);
  const size_t problems = write_bundle(*subjects, arguments.output, arguments.candidates);
  std::cout << "Wrote a sweep of " << counted(problems, "problem") << ". Copy " << arguments.output
            << " to the target and run its program 'sweep'\n";
}

void survey_command(const Arguments& arguments) {
  Sweep sweep({.database = arguments.database, .exhaustive = true, .has_finals = false});
  const std::unique_ptr<Subjects> subjects = subjects_of(arguments, runtime::machine().threads);
  std::vector<TuningProblem> problems = subjects->problems();
  // One that takes little of the call's time would be lost in the noise.
  const double heaviest =
      problems.empty() ? 0 : std::ranges::max(problems, {}, &TuningProblem::weight).weight;
  std::erase_if(problems, [&](const TuningProblem& own) { return own.weight < heaviest / 4; });
  for (TuningProblem& problem : problems) {
    subjects->add_candidates(problem);
    draw_candidates(problem);
  }
  sweep.run(problems, *subjects);
}

void fit_command(const Arguments& arguments) {
  constexpr int rounds = 600;
  std::vector<Record> records;
  for (const std::string& file : arguments.files)
    std::ranges::copy(Database::read(file, true).records, std::back_inserter(records));
  write_file(arguments.output, CostModel().fitted_to(records, rounds).text());
}

void merge_command(const Arguments& arguments) {
  std::set<std::string> known;
  for (const Record& record : Database::read(arguments.database, false).records)
    known.insert(record.line());
  std::vector<Record> added;
  for (const std::string& file : arguments.files) {
    const Database database = Database::read(file, true);
    for (const std::string& warning : database.warnings) std::cerr << warning << "\n";
    for (const Record& record : database.records)
      if (known.insert(record.line()).second) added.push_back(record);
  }
  Database::append(arguments.database, added);
  std::cout << "Added " << counted(added.size(), "record") << " to " << arguments.database << "\n";
}

}  // namespace stride0
