#include "autotune/subjects.h"

#include <algorithm>

#include "autotune/trial_calls.h"
#include "graph/reference.h"
#include "support/error.h"

namespace stride0 {
namespace {

std::vector<Candidate> candidates_for(const Problem& problem, runtime::SizeClass size,
                                      bool static_inner) {
  const Schedule first = untuned_schedules(problem, static_inner).front();
  // A GPU's first choice for a fold may be only for rows that are shorter than most.
  const Schedule untuned = problem.target.is_gpu() && problem.kernel.fold
                               ? family_named(first.family).start(problem)
                               : first;
  std::vector<Candidate> candidates = {{untuned.text(), true}};
  for (const Schedule& schedule : search_space(problem, size))
    if (schedule != untuned)
      candidates.push_back(
          {schedule.text(), schedule == family_named(schedule.family).start(problem)});
  return candidates;
}

}  // namespace

void Subjects::add(const std::string& label, const Graph& graph, std::vector<CallShapes> calls) {
  BuildOptions options{{target_}};
  const Executable& executable =
      *functions_.emplace_back(std::make_unique<Executable>(plan_build(lower(graph), options)));
  const Program& program = executable.build().program;
  if (calls.empty()) calls = representative_calls(executable.build());
  const Prober prober(program);
  if (calls.empty() && !prober.solve({}))
    refuse(program.location.say(
        "cannot make up shapes that pass its checks; give some with --shapes"));
  for (const CallShapes& shapes : calls) {
    std::vector<Sample> samples;
    for (const Nest& nest : nests_of(prober.function(), shapes, target_.is_gpu())) {
      const Kernel& kernel = program.kernels[nest.kernel];
      const RecordKey key{kernel_id(kernel),
                          nest.pattern.text(),
                          std::string(size_class_names[nest.size_class]),
                          target_.name,
                          "",
                          std::string(compiler_version)};
      if (std::ranges::count(problems_, key, &TuningProblem::key) > 0) continue;
      if (samples.empty()) samples = reference_samples(graph, prober.function(), shapes);
      problems_.push_back({label, key, static_cast<int>(functions_.size()) - 1, nest.kernel, shapes,
                           is_exact(graph), samples,
                           candidates_for({kernel, nest.pattern, target_}, nest.size_class,
                                          has_static_inner(prober, nest.kernel, nest.pattern))});
    }
  }
}

Variant Subjects::variant_of(const TuningProblem& problem, const Candidate& candidate) const {
  Schedule schedule;
  schedule.update(candidate.schedule);
  const Kernel& kernel = functions_[problem.function]->build().program.kernels[problem.kernel];
  return Variant::tuned({kernel, Pattern::parse(problem.key.pattern).value(), target_}, schedule,
                        size_class_named(problem.key.size_class).value());
}

const stride0_function& Subjects::function(const TuningProblem& problem) {
  return functions_[problem.function]->function();
}

stride0_variant Subjects::candidate(const TuningProblem& problem, int index) {
  const Variant& variant = *loaded_.emplace_back(
      std::make_unique<Variant>(variant_of(problem, problem.candidates[index])));
  stride0_variant entry = variant.entry();
  entry.code =
      load_variant(functions_[problem.function]->build().program.kernels[problem.kernel], variant);
  return entry;
}

void Subjects::load(const TuningProblem& problem, int kernel, int index, stride0_variant& variant) {
  const Build& build = functions_[problem.function]->build();
  variant.code = load_variant(build.program.kernels[kernel], build.variants[kernel][index]);
}

}  // namespace stride0
