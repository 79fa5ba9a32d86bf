#include "autotune/problems/subjects.h"

#include <algorithm>
#include <set>

#include "autotune/problems/candidates.h"
#include "autotune/problems/source_lines.h"
#include "autotune/problems/trial_calls.h"
#include "autotune/problems/validation_shapes.h"
#include "graph/ir/kernel_words.h"
#include "graph/reference/reference.h"
#include "runtime/plan/region.h"
#include "support/error.h"

namespace stride0 {
namespace {

/// So many calls stand for all those that were recorded for one problem.
constexpr size_t most_recorded_calls = 6;

/// Cuts them, by size, into parts that take equal time. The heaviest of each stands for its part.
void keep_representatives(std::vector<TrialCall>& calls) {
  if (calls.size() <= most_recorded_calls) return;
  std::ranges::stable_sort(calls, {}, &TrialCall::bytes);
  double total = 0;
  for (const TrialCall& call : calls) total += call.weight;
  std::map<size_t, std::vector<TrialCall>> parts;
  double before = 0;
  for (const TrialCall& call : calls) {
    parts[static_cast<size_t>((before + call.weight / 2) / total * most_recorded_calls)].push_back(
        call);
    before += call.weight;
  }
  calls.clear();
  for (const auto& [number, part] : parts) {
    TrialCall& chosen = calls.emplace_back(std::ranges::max(part, {}, &TrialCall::weight));
    chosen.weight = 0;
    for (const TrialCall& call : part) chosen.weight += call.weight;
  }
}

void put_in_order(TuningProblem& problem, bool is_recorded) {
  if (is_recorded) keep_representatives(problem.calls);
  // Rounding must not reorder calls that count alike.
  std::ranges::stable_sort(problem.calls, std::greater(),
                           [](const TrialCall& call) { return static_cast<float>(call.weight); });
  if (problem.is_made_up) problem.calls.resize(1);
}

/// Whether the knobs of stencils can matter to a call.
bool has_a_sweep(Program program, const CallShapes& shapes) {
  program.knobs = {};
  const Tables tables(program);
  const TensorList tensors(tables.function(), shapes);
  const OwnedPlan plan(tables.function(), tensors);
  return std::ranges::any_of(plan.steps(), [](const runtime::Step* step) {
    return step->region != nullptr && step->region->sweep != nullptr;
  });
}

}  // namespace

Subjects::Subjects(Target target, std::vector<Processor> processors, int threads)
    : target_(fitted_to(with_shipped_processors(processors), std::move(target))),
      processors_(std::move(processors)),
      threads_(threads) {}

int Subjects::add_function(size_t subject, Program program, std::vector<Processor> processors) {
  BuildOptions options{{target_}};
  options.winners.processors = std::move(processors);
  options.shapes = calls_to_build_for(program, subjects_[subject].recorded, target_);
  std::ranges::copy(subjects_[subject].given, std::back_inserter(options.shapes));
  functions_.push_back(std::make_unique<Executable>(plan_build(std::move(program), options)));
  owners_.push_back(subject);
  return static_cast<int>(functions_.size()) - 1;
}

void Subjects::settle(Subject& subject, Program program) {
  subject.function = add_function(&subject - subjects_.data(), std::move(program), processors_);
  if (!subject.given.empty() || !subject.recorded.empty()) return;
  const Build& build = functions_[subject.function]->build();
  subject.made_up = representative_calls(build);
  if (subject.made_up.empty() && !Sampler(build.program).solve({}))
    refuse(build.program.location.say(
        "cannot make up shapes that pass its checks; give some with --shapes"));
}

void Subjects::add(const std::string& label, const Graph& graph,
                   const std::vector<CallShapes>& given,
                   const std::vector<RecordedCall>& recorded) {
  Program program = lower(graph);
  Subject& subject =
      subjects_.emplace_back(Subject{label, graph, given, recorded, function_id(program)});
  if (target_.is_gpu()) program = lower(graph, {.for_gpu = true});
  settle(subject, std::move(program));
  subject.original = subject.function;
  for (const RecordedCall& call : recorded)
    heaviest_recorded_ns_ =
        std::max(heaviest_recorded_ns_,
                 call.count * guessed_ns(nests_of(function(subject.function), call.shapes, false)));
}

std::vector<Subjects::Weighed> Subjects::calls_of(const Subject& subject) const {
  std::vector<Weighed> calls;
  const auto add = [&](const CallShapes& shapes, double count, double part) {
    std::vector<Nest> nests =
        nests_of(functions_[subject.function]->function(), shapes, target_.is_gpu());
    if (nests.empty()) return;
    if (count == 0) count = part * heaviest_recorded_ns_ / guessed_ns(nests);
    calls.push_back({shapes, std::move(nests), count});
  };
  for (const CallShapes& shapes : subject.given) add(shapes, 0, 1);
  for (const RecordedCall& call : subject.recorded) add(call.shapes, call.count, 0);
  // The likeliest come first.
  for (const CallShapes& shapes : subject.made_up)
    add(shapes, 0, 1 / static_cast<double>(calls.size() + 1));
  return calls;
}

TuningProblem Subjects::problem_of(const Subject& subject, RecordKey key) const {
  key.target = target_.name;
  key.compiler = compiler_version;
  return {.key = key, .is_made_up = !subject.made_up.empty()};
}

TuningProblem Subjects::whole_problem_of(const Subject& subject) const {
  TuningProblem problem = problem_of(subject, {subject.id, std::string(whole_function), "any"});
  std::set<SourceLine> lines;
  for (const auto& own : functions_[subject.function]->build().program.stage_lines)
    lines.insert(own.begin(), own.end());
  problem.lines = lines_in_words(lines);
  problem.work = "the choice of stages";
  problem.words = "what is stored between stages, and what is computed again";
  for (const auto& [shapes, nests, count] : calls_of(subject)) {
    problem.calls.push_back({subject.function, -1, shapes,
                             ByteRange().with(std::ranges::max(nests, {}, &Nest::bytes).bytes),
                             count * guessed_ns(nests), subject.original, subject.label});
    problem.weight += problem.calls.back().weight;
  }
  if (problem.calls.empty()) return problem;
  put_in_order(problem, !subject.recorded.empty());
  const std::vector<Nest> nests =
      nests_of(functions_[subject.function]->function(), problem.calls[0].shapes, target_.is_gpu());
  problem.traits = {str("call_size=", int{std::ranges::max(nests, {}, &Nest::bytes).size_class})};
  return problem;
}

TuningProblem Subjects::processor_problem(size_t subject, const std::vector<Record>& processors) {
  TuningProblem problem = whole_problem_of(subjects_[subject]);
  for (const Record& record : processors)
    problem.candidates.push_back(
        {record.schedule,
         add_function(subject, lower(subjects_[subject].graph), {Processor::of(record)})});
  return problem;
}

std::vector<TuningProblem> Subjects::function_problems() {
  std::vector<TuningProblem> problems;
  for (const Subject& subject : subjects_) {
    TuningProblem problem = whole_problem_of(subject);
    if (problem.calls.empty()) continue;
    const bool has_sweeps =
        has_a_sweep(functions_[subject.function]->build().program, problem.calls[0].shapes);
    std::set<std::string> outlines;
    for (const FusionKnobs knobs : FusionKnobs::all(target_.is_gpu())) {
      try {
        const bool sweeps = knobs.block_kib != 0 || knobs.inner != FusionKnobs().inner;
        if (sweeps && !has_sweeps && knobs.store == FusionKnobs().store) continue;
        Program program = lower(subject.graph, knobs);
        if (sweeps && !has_a_sweep(program, problem.calls.front().shapes)) continue;
        const bool inlines = knobs.inlines != FusionKnobs().inlines &&
                             std::ranges::any_of(program.kernels, [](const Kernel& kernel) {
                               return kernel.routine != nullptr;
                             });
        // These two show only in a call's plan.
        if (!outlines.insert(program_key(program) + (sweeps || inlines ? knobs.text() : "")).second)
          continue;
        problem.candidates.push_back(
            {knobs.text(), outlines.size() == 1 ? subject.function
                                                : add_function(&subject - subjects_.data(),
                                                               std::move(program), processors_)});
      } catch (const InputError&) {
        continue;  // it has met a limit that the untuned program has not
      }
    }
    if (problem.candidates.size() > 1 &&
        std::ranges::count(problems, problem.key, &TuningProblem::key) == 0)
      problems.push_back(std::move(problem));
  }
  return problems;
}

void Subjects::follow(const Winners& winners) {
  BuildOptions options{{target_}, winners};
  for (Subject& subject : subjects_)
    if (const std::string knobs = winners.for_function(subject.id, target_);
        !knobs.empty() && knobs != FusionKnobs().text())
      settle(subject, lower_as_tuned(subject.graph, options));
}

std::vector<TuningProblem> Subjects::problems() const {
  std::vector<TuningProblem> problems;
  std::vector<std::set<SourceLine>> lines;
  std::map<RecordKey, size_t> places;
  bool is_recorded = false;
  for (const Subject& subject : subjects_) {
    is_recorded |= !subject.recorded.empty();
    const Program& program = functions_[subject.function]->build().program;
    std::vector<std::string> ids(program.kernels.size());
    std::ranges::transform(program.kernels, ids.begin(), kernel_id);
    for (const auto& [shapes, nests, count] : calls_of(subject)) {
      const double weight = count * guessed_ns(nests);
      for (const Nest& nest : nests) {
        const RecordKey key{ids[nest.kernel], nest.pattern.text(),
                            std::string(size_class_names[nest.size_class])};
        const auto [place, is_new] = places.emplace(key, problems.size());
        if (is_new) {
          TuningProblem& fresh = problems.emplace_back(problem_of(subject, key));
          fresh.size = nest.size_class;
          fresh.work = work_in_words(program.kernels[nest.kernel]);
          fresh.words = nest.pattern.in_words(program.kernels[nest.kernel].inputs.size());
          lines.emplace_back();
        }
        TuningProblem& problem = problems[place->second];
        problem.weight += count * nest.ns;
        problem.is_made_up &= !subject.made_up.empty();
        if (nest.stage >= 0)
          lines[place->second].insert(program.stage_lines[nest.stage].begin(),
                                      program.stage_lines[nest.stage].end());
        const TrialCall call{subject.function, nest.kernel,      shapes,       {},
                             weight,           subject.original, subject.label};
        auto same = std::ranges::find_if(
            problem.calls, [&](const TrialCall& own) { return own.is_the_same_as(call); });
        if (same == problem.calls.end()) same = problem.calls.insert(same, call);
        same->bytes = same->bytes.with(nest.bytes);
      }
    }
  }
  for (size_t i = 0; i < problems.size(); ++i) {
    put_in_order(problems[i], is_recorded);
    problems[i].lines = lines_in_words(lines[i]);
  }
  return problems;
}

void Subjects::add_candidates(TuningProblem& problem) {
  if (problem.candidates.empty()) stride0::add_candidates(problem, functions_, target_, threads_);
}

void Subjects::add_validation_shapes(TuningProblem& problem) {
  const int function = problem.calls[0].function;
  std::vector<CallShapes>& known = validation_shapes_[{function, problem.calls[0].shapes}];
  const bool shares = known.empty() && !problem.is_whole_function();
  for (const TrialCall& call : validation_shapes_for(problem, *functions_[function], known)) {
    if (std::ranges::count(problem.calls, call.shapes, &TrialCall::shapes) == 0)
      problem.calls.push_back(call);
    if (shares) known.push_back(call.shapes);
  }
}

void Subjects::add_samples(TuningProblem& problem) {
  const TrialCall& lead = problem.calls[0];
  const Executable& executable = *functions_[lead.function];
  const Build& build = executable.build();
  workshop_.warm_up({build.program.kernels.data(), build.variants[0].back(), false});

  const size_t owner = owners_[lead.function];
  const auto [samples, is_new] = samples_.try_emplace({owner, lead.shapes});
  if (is_new)
    samples->second = reference_samples(subjects_[owner].graph, executable.function(), lead.shapes);
  problem.samples = samples->second;
  problem.exact = is_exact(subjects_[owner].graph);
}

const Kernel& Subjects::kernel_of(const TuningProblem& problem) const {
  return functions_[problem.calls[0].function]->build().program.kernels[problem.calls[0].kernel];
}

Variant Subjects::variant_of(const TuningProblem& problem, const Candidate& candidate) const {
  Schedule schedule;
  schedule.update(candidate.schedule);
  return Variant::tuned({kernel_of(problem), Pattern::parse(problem.key.pattern).value(), target_},
                        schedule, problem.size);
}

stride0_variant Subjects::candidate(const TuningProblem& problem, int index) {
  return entered_
      .emplace_back(std::make_unique<Variant>(variant_of(problem, problem.candidates[index])))
      ->entry();
}

void Subjects::load(const std::vector<Need>& needs) {
  std::vector<Workshop::Order> orders;
  for (const Need& need : needs) {
    const Build& build = functions_[need.function]->build();
    orders.push_back({&build.program.kernels[need.kernel],
                      need.problem != nullptr
                          ? variant_of(*need.problem, need.problem->candidates[need.index])
                          : build.variants[need.kernel][need.index],
                      need.has_transfers});
  }
  workshop_.build(orders);
  for (size_t i = 0; i < needs.size(); ++i) needs[i].variant->code = workshop_.load(orders[i]);
}

}  // namespace stride0
