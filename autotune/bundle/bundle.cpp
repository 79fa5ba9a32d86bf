#include "autotune/bundle/bundle.h"

#include "autotune/bundle/manifest.h"
#include "autotune/search/search.h"
#include "generators/library.h"
#include "schedules/traits.h"
#include "support/text.h"

namespace stride0 {
namespace {

/// The untuned choice, and those that a search would begin with.
void keep_the_likeliest(TuningProblem& problem, const CostModel& model, size_t count) {
  std::vector<Candidate> kept = {problem.candidates[0]};
  for (const Search::Proposal& proposal : Search(problem, model).proposals(count - 1))
    kept.push_back(problem.candidates[proposal.candidate]);
  problem.candidates = kept;
}

}  // namespace

size_t write_bundle(Subjects& subjects, const Path& folder, size_t most_candidates) {
  // Each function appears twice: with its usual variants, and then with the candidates as its
  // variants.
  std::vector<LibraryFunction> tables;
  std::string usual;
  std::string with_candidates;
  for (const auto& executable : subjects.functions()) {
    usual += str("&function", tables.size(), ", ");
    with_candidates += str("&function", tables.size() + 1, ", ");
    tables.push_back({"", executable->build()});
    for (std::vector<Variant>& variants :
         tables.emplace_back(LibraryFunction{"", executable->build()}).build.variants)
      variants.clear();
  }
  std::vector<TuningProblem> problems = subjects.problems();
  for (TuningProblem& problem : problems) {
    subjects.add_candidates(problem);
    subjects.add_validation_shapes(problem);
    subjects.add_samples(problem);
    keep_the_likeliest(problem, shipped_cost_model(subjects.target()), most_candidates);
    const TrialCall& lead = problem.calls[0];
    std::vector<Variant>& variants = tables[2 * lead.function + 1].build.variants[lead.kernel];
    for (Candidate& candidate : std::span(problem.candidates).subspan(1)) {
      candidate.place = static_cast<int>(variants.size());
      variants.push_back(subjects.variant_of(problem, candidate));
    }
  }

  const Toolchain tools(subjects.target());
  const std::string runner = read_file(tools.installed("sweep"), INT32_MAX);
  const TemporaryFolder work;
  std::vector<std::string> objects = tools.compile(
      tables,
      str("const stride0_function* const sweep_functions[] = {", usual, "0};\n",
          "const stride0_function* const sweep_candidates[] = {", with_candidates, "0};\n"),
      work.path());
  const TemporaryFolder staged(folder);
  objects.emplace_back("-lm");
  tools.cc({"-shared", "-s", "-Wl,-z,noexecstack", "-o", staged.path() / "candidates.so"}, objects);
  write_file(staged.path() / "sweep.txt", write_manifest(problems));
  write_file(staged.path() / "cost_model.txt", shipped_cost_model(subjects.target()).text());
  write_file(staged.path() / "sweep", runner);
  std::filesystem::permissions(staged.path() / "sweep", static_cast<std::filesystem::perms>(0755));
  staged.publish(folder);
  return problems.size();
}

}  // namespace stride0
