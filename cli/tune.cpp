#include "cli/tune.h"

#include <iostream>
#include <set>

#include "autotune/bundle.h"
#include "autotune/report.h"
#include "autotune/subjects.h"
#include "cli/inputs.h"
#include "support/error.h"

namespace stride0 {
namespace {

std::unique_ptr<Subjects> subjects_of(const Arguments& arguments) {
  const std::vector<Target> targets = Target::parse_list(arguments.target);
  if (targets.size() > 1)
    throw UsageError("--target: tune one target at a time; a database can hold several");
  auto subjects = std::make_unique<Subjects>(targets[0]);
  for (const auto& [file, label, graph, calls] :
       import_functions(arguments, arguments.all_functions))
    subjects->add(label, graph, calls);
  return subjects;
}

/// Before the sweep, so that a mistake costs neither its time nor a file.
void check_report(const Arguments& arguments) {
  const Path report = arguments.report;
  std::vector<std::string> inputs = arguments.modules;
  inputs.push_back(arguments.database);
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

}  // namespace

void tune_command(const Arguments& arguments) {
  if (!arguments.report.empty()) check_report(arguments);
  const std::unique_ptr<Subjects> subjects = subjects_of(arguments);
  require_runnable(Target::parse(arguments.target));
  const SweepOptions options{.database = arguments.database,
                             .budget_seconds = arguments.budget,
                             .exhaustive = arguments.exhaustive,
                             .json = arguments.json};
  const std::vector<ProblemOutcome> outcomes = sweep(subjects->problems(), *subjects, options);
  if (outcomes.empty() && !arguments.json)
    std::cout << "There is nothing to tune: these calls run no kernel\n";
  if (!arguments.report.empty()) write_file(arguments.report, html_report(outcomes));
  for (const ProblemOutcome& outcome : outcomes) {
    if (outcome.failure.empty()) continue;
    const std::string message =
        str("could not tune ", outcome.label, " for ", outcome.shapes, ": ", outcome.failure);
    if (outcome.never_returned) refuse(message);
    throw std::runtime_error(message);
  }
}

void bundle_command(const Arguments& arguments) {
  const std::unique_ptr<Subjects> subjects = subjects_of(arguments);
  write_bundle(*subjects, arguments.output, arguments.candidates);
  std::cout << "Wrote a sweep of " << counted(subjects->problems().size(), "problem") << ". Copy "
            << arguments.output << " to the target and run its program 'sweep'\n";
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
