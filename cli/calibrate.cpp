#include "cli/calibrate.h"

#include <cmath>
#include <iostream>

#include "autotune/measure/trials.h"
#include "autotune/problems/subjects.h"
#include "importer/module.h"
#include "support/error.h"

namespace stride0 {
namespace {

/// A default stays unless another value is this much faster.
constexpr double least_gain = 1.05;

constexpr std::string_view functions = R"(
func.func @rows(%x: tensor<?x?xf32>, %bias: tensor<?xf32>) -> tensor<?x?xf32> {
  %0 = chlo.broadcast_add %x, %bias : (tensor<?x?xf32>, tensor<?xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
func.func @transpose(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<?x?xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
)";

struct Probe {
  const char* function;
  std::string_view calls;
};

/// For each of processor_settings, calls whose time depends on it.
constexpr Probe probes[] = {{"rows", "8192x2048,2048"},
                            {"rows", "65536x251,251"},
                            {"transpose", "4096x4096 3001x5003"},
                            {"rows", "24x768,768 64x768,768 160x768,768 400x768,768"},
                            {"rows", "16x768/1536x2,768 16x768/2304x3,768"}};
static_assert(std::size(probes) == std::size(processor_settings));

/// Each candidate's speed over the first's, as the geometric mean over the calls.
std::vector<double> speeds_of(const TuningProblem& problem, Subjects& subjects) {
  std::vector<Contender> contenders;
  contenders.reserve(problem.candidates.size());
  for (const Candidate& candidate : problem.candidates) contenders.push_back({candidate.place});
  Trials trials({&problem, 1}, subjects, 60);
  std::vector<double> speeds(contenders.size(), 1);
  for (int call = 0; call < std::ssize(problem.calls); ++call) {
    Trials::Result result = trials.race({0, call}, contenders, 21);
    if (result.was_busy) result = trials.race({0, call}, contenders, 21);
    if (!result.is_ok()) throw std::runtime_error(result.detail);
    if (result.was_busy) refuse("the machine is too busy to be measured, so nothing was stored");
    for (size_t i = 0; i < speeds.size(); ++i)
      speeds[i] /=
          std::pow(result.each[i].comparison.ratio, 1 / static_cast<double>(problem.calls.size()));
  }
  return speeds;
}

}  // namespace

void calibrate_command(const Arguments& arguments) {
  Database::read(arguments.database, false);
  Database::append(arguments.database, {});
  const Module module(std::string(functions), "calibrate");
  Subjects subjects(Target::parse("host"));
  const std::string name(whole_processor);
  Record found{
      {name, name, "any", subjects.target().name, processor_name(), std::string(compiler_version)},
      "any",
      name,
      "winner"};
  for (size_t i = 0; i < std::size(probes); ++i) {
    std::vector<CallShapes> calls;
    for (const std::string& call : split(probes[i].calls, ' ')) calls.push_back(parse_shapes(call));
    subjects.add(probes[i].function, module.import(probes[i].function), calls);
    const std::vector<std::string> values = split(processor_settings[i].values, ' ');
    std::vector<Record> candidates(values.size(), found);
    for (size_t value = 0; value < values.size(); ++value)
      candidates[value].schedule += str(" ", processor_settings[i].name, "=", values[value]);
    const std::vector<double> speeds =
        speeds_of(subjects.processor_problem(i, candidates), subjects);
    const size_t best = std::ranges::max(speeds) > least_gain
                            ? std::ranges::max_element(speeds) - speeds.begin()
                            : 0;
    found = candidates[best];
    std::cout << processor_settings[i].name << "=" << values[best] << ":";
    for (size_t value = 0; value < values.size(); ++value)
      if (value != best)
        std::cout << " " << times_text(speeds[best] / speeds[value]) << " of " << values[value];
    std::cout << "\n" << std::flush;
  }
  found.time = current_time();
  Database::append(arguments.database, {found});
  std::cout << "Stored these for " << found.key.processor
            << ". They count wherever that database is given\n";
}

}  // namespace stride0
