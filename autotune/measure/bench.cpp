#include "autotune/measure/bench.h"

#include "support/text.h"

namespace stride0 {
namespace {

std::vector<const stride0_function*> functions_of(const std::vector<std::unique_ptr<Rig>>& rigs) {
  std::vector<const stride0_function*> functions(rigs.size());
  std::ranges::transform(rigs, functions.begin(), &std::unique_ptr<Rig>::get);
  return functions;
}

}  // namespace

Bench::Bench(std::span<const TuningProblem> problems, CandidateSource& source,
             const TrialCall& call, const TuningProblem* sampled)
    : problems_(problems),
      source_(source),
      call_(call),
      sampled_(sampled),
      harness_(source.function(call.function), call.shapes) {
  std::vector<CandidateSource::Need> needs;
  const Contender untuned{call.function};
  untuned_ = std::make_unique<Rig>(problems, source, untuned, harness_.tensors(), needs);
  source.load(needs);
  // The samples tie it to the reference; its digest then covers every element.
  digest_ = harness_.run_on_poison(*untuned_);
  if (const std::string found = difference(); !found.empty())
    throw std::logic_error("the untuned function disagrees with the reference evaluator: " + found);
  right_.insert(untuned);
}

std::string Bench::difference() const {
  return sampled_ != nullptr ? harness_.compare(sampled_->samples, sampled_->exact) : "";
}

Bench::Rigs Bench::checked(const std::vector<Contender>& contenders) {
  Rigs rigs;
  std::vector<CandidateSource::Need> needs;
  for (const Contender& contender : contenders)
    rigs.push_back(std::make_unique<Rig>(problems_, source_, contender, harness_.tensors(), needs));
  source_.load(needs);
  for (size_t i = 0; i < rigs.size(); ++i) {
    if (!right_.contains(contenders[i]) && harness_.run_on_poison(*rigs[i]) != digest_) {
      const std::string found = difference();
      throw WrongResults(
          str("on ", to_string(call_.shapes), ", ",
              found.empty() ? "its results differ from the untuned function's" : found));
    }
    right_.insert(contenders[i]);
  }
  return rigs;
}

Timings Bench::race(const std::vector<Contender>& contenders, int rounds) {
  const std::vector<std::vector<double>> times =
      harness_.time(functions_of(checked(contenders)), rounds);
  Timings timings{median(times[0])};
  for (const std::vector<double>& own : times)
    timings.each.push_back({timings.call_ns, timings.call_ns, Comparison::of(own, times[0])});
  return timings;
}

/// The untuned function comes first. A GPU's calls are timed only whole.
std::vector<Contender> Bench::packed(const std::vector<Choice>& choices) const {
  std::vector<Contender> contenders = {{call_.function}};
  for (const Choice& choice : choices) {
    const TuningProblem& problem = problems_[choice.problem];
    if (choice.candidate == 0) continue;
    if (problem.is_whole_function()) {
      contenders.push_back({problem.candidates[choice.candidate].place});
      continue;
    }
    const auto is_tied = [&](const Choice& other) {
      return untuned_->device != nullptr || other.problem == choice.problem ||
             untuned_->are_tied(part_of(problem, call_.function),
                                part_of(problems_[other.problem], call_.function));
    };
    auto free = std::find_if(contenders.begin() + 1, contenders.end(), [&](const Contender& own) {
      return std::ranges::none_of(own.choices, is_tied);
    });
    if (free == contenders.end()) free = contenders.insert(free, {call_.function});
    free->choices.push_back(choice);
  }
  return contenders;
}

Timings Bench::compare(const std::vector<Choice>& choices, int rounds) {
  const std::vector<Contender> contenders = packed(choices);
  const Rigs rigs = checked(contenders);
  const bool has_parts =
      untuned_->device == nullptr && !problems_[choices[0].problem].is_whole_function();
  std::vector<std::map<int, std::vector<double>>> parts(rigs.size());  // by problem and round
  for (size_t i = 0; has_parts && i < rigs.size(); ++i) {
    rigs[i]->start_timing_parts();
    for (const Choice& choice : i == 0 ? choices : contenders[i].choices) parts[i][choice.problem];
  }
  const auto note = [&](size_t i, int64_t calls) {
    for (auto& [problem, times] : parts[i])
      if (calls > 0)
        times.push_back(1 + rigs[i]->ns_of(part_of(problems_[problem], call_.function)) /
                                static_cast<double>(calls));
    rigs[i]->clear_times();
  };
  const std::vector<std::vector<double>> wholes = harness_.time(functions_of(rigs), rounds, note);

  Timings timings{median(wholes[0])};
  for (const Choice& choice : choices) {
    const TuningProblem& problem = problems_[choice.problem];
    const auto times_in = [&](size_t i) {
      return has_parts ? parts[i][choice.problem] : wholes[i];
    };
    size_t i = 0;
    while (choice.candidate != 0 && i < rigs.size() &&
           !(problem.is_whole_function()
                 ? contenders[i].function == problem.candidates[choice.candidate].place
                 : rigs[i]->uses(choice)))
      ++i;
    const double ns = median(times_in(0));
    timings.each.push_back(
        {ns, has_parts ? ns * untuned_->own_share(part_of(problem, call_.function)) : ns,
         i < rigs.size() ? Comparison::of(times_in(i), times_in(0)) : Comparison{},
         i < rigs.size()});
  }
  return timings;
}

}  // namespace stride0
