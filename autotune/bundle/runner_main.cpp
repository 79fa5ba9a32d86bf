// The runner of a sweep bundle. It needs only the C library and, for a GPU, its driver.
#include <dlfcn.h>
#include <getopt.h>

#include <algorithm>
#include <fstream>
#include <iostream>

#include "autotune/bundle/manifest.h"
#include "autotune/search/sweep.h"
#include "support/error.h"

namespace stride0 {
namespace {

constexpr std::string_view usage =
    R"(usage: sweep [--db FILE] [--budget SECONDS] [--shard I/N] [--exhaustive] [--json]
  --db FILE         where the records go (default: sweep.db); an existing file is resumed
  --budget SECONDS  default: 60
  --shard I/N       do only part I of N, counting from 0
  --exhaustive      measure every candidate, whatever the budget
  --json            print one JSON object for each event
)";

class BundledCandidates final : public CandidateSource {
 public:
  explicit BundledCandidates(const std::filesystem::path& library) {
    void* const handle = dlopen(library.c_str(), RTLD_NOW);
    if (handle == nullptr) refuse("cannot load the candidates: ", dlerror());
    functions_ = static_cast<const stride0_function* const*>(dlsym(handle, "sweep_functions"));
    candidates_ = static_cast<const stride0_function* const*>(dlsym(handle, "sweep_candidates"));
    if (functions_ == nullptr || candidates_ == nullptr)
      refuse(library.string(), " does not hold a sweep's candidates");
  }
  const stride0_function& function(int index) override { return *functions_[index]; }
  stride0_variant candidate(const TuningProblem& problem, int index) override {
    const TrialCall& lead = problem.calls[0];
    return candidates_[lead.function]
        ->kernels[lead.kernel]
        .variants[problem.candidates[index].place];
  }

 private:
  const stride0_function* const* functions_;
  const stride0_function* const* candidates_;
};

std::pair<size_t, size_t> parse_shard(const std::string& text) {
  const std::vector<std::string> parts = split(text, '/');
  const size_t count = parts.size() == 2 ? parse_number<size_t>(parts[1]).value_or(0) : 0;
  const size_t index = count > 0 ? parse_number<size_t>(parts[0]).value_or(count) : 0;
  if (index >= count)
    throw UsageError(str("--shard ", text, ": expected I/N, with I from 0 to N - 1"));
  return {index, count};
}

int run(int argc, char** argv) {
  SweepOptions options{.database = "sweep.db"};
  std::pair<size_t, size_t> shard = {0, 1};
  const option known[] = {{"db", required_argument, nullptr, 'd'},
                          {"budget", required_argument, nullptr, 'b'},
                          {"shard", required_argument, nullptr, 's'},
                          {"exhaustive", no_argument, nullptr, 'e'},
                          {"json", no_argument, nullptr, 'j'},
                          {"help", no_argument, nullptr, 'h'},
                          {}};
  for (int letter = 0; (letter = getopt_long(argc, argv, "", known, nullptr)) != -1;) {
    switch (letter) {
      case 'd': options.database = optarg; break;
      case 'b': options.budget_seconds = parse_number<double>(optarg).value_or(0); break;
      case 's': shard = parse_shard(optarg); break;
      case 'e': options.exhaustive = true; break;
      case 'j': options.json = true; break;
      case 'h': std::cout << usage; return 0;
      default: throw UsageError(str(usage));
    }
  }
  if (optind < argc) throw UsageError(str(usage));
  if (!(options.budget_seconds > 0))
    throw UsageError("--budget must be a positive number of seconds");

  // Under an emulator, /proc/self/exe is still this program.
  const std::filesystem::path folder = std::filesystem::canonical("/proc/self/exe").parent_path();
  std::vector<TuningProblem> problems;
  size_t index = 0;
  for (TuningProblem& problem : read_manifest(str(std::ifstream(folder / "sweep.txt").rdbuf())))
    if (index++ % shard.second == shard.first) problems.push_back(std::move(problem));
  BundledCandidates source(folder / "candidates.so");
  options.next_command = str("stride0 merge ", shell_word(options.database.string()),
                             " --db YOUR.db, where you compile");
  options.model = CostModel(str(std::ifstream(folder / "cost_model.txt").rdbuf()));
  Sweep sweep(options);
  sweep.run(problems, source);
  return std::ranges::all_of(sweep.finish().problems, &std::string::empty, &ProblemOutcome::failure)
             ? 0
             : 3;
}

}  // namespace
}  // namespace stride0

int main(int argc, char** argv) try {
  return stride0::run(argc, argv);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return stride0::exit_status(error);
}
