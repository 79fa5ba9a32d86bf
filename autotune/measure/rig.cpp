#include "autotune/measure/rig.h"

#include "runtime/machine.h"
#include "runtime/plan/launch.h"
#include "runtime/plan/region.h"

namespace stride0 {
namespace {

constexpr size_t size_classes = runtime::MemorySized + 1;

Part part_of(const runtime::Step& step) { return {step.kernel_index, step.pattern.size_class}; }

}  // namespace

Part part_of(const TuningProblem& problem, int function) {
  return {std::ranges::find(problem.calls, function, &TrialCall::function)->kernel, problem.size};
}

Rig::Rig(std::span<const TuningProblem> problems, CandidateSource& source,
         const Contender& contender, const DLTensor* const* tensors,
         std::vector<CandidateSource::Need>& needs)
    : stride0_function(source.function(contender.function)),
      kernels_(kernels, kernels + kernel_count),
      variants_(kernel_count),
      ns_(kernel_count * size_classes) {
  std::vector<std::vector<Choice>> choices(kernel_count);
  for (const Choice& choice : contender.choices) {
    const int kernel = part_of(problems[choice.problem], contender.function).first;
    choices[kernel].push_back(choice);
    auto& serves = variants_[kernel]
                       .emplace_back(source.candidate(problems[choice.problem], choice.candidate))
                       .serves;
    serves.least_bytes = choice.bytes.least;
    serves.most_bytes = choice.bytes.most;
  }
  for (int i = 0; i < kernel_count; ++i) {
    std::copy_n(kernels[i].variants, kernels[i].variant_count, std::back_inserter(variants_[i]));
    kernels_[i].variants = variants_[i].data();
    kernels_[i].variant_count = static_cast<int>(variants_[i].size());
  }
  kernels = kernels_.data();
  serial = next_serial();

  const OwnedPlan plan(*this, tensors, runtime::Goal::Launch, runtime::machine().threads);
  check_status(plan.status());
  std::map<std::pair<int, int>, bool>
      launched;  // by kernel and variant: whether it needs transfers
  for_each_launched_step(plan.plan(), [&](const runtime::Step& step, bool has_transfers) {
    launched[{step.kernel_index, step.variant - variants_[step.kernel_index].data()}] |=
        has_transfers;
  });
  for (const auto& [place, has_transfers] : launched) {
    const auto [kernel, index] = place;
    const auto chosen = static_cast<int>(choices[kernel].size());
    CandidateSource::Need& need =
        needs.emplace_back(CandidateSource::Need{&variants_[kernel][index], has_transfers, nullptr,
                                                 index - chosen, contender.function, kernel});
    if (index >= chosen) continue;
    const Choice& choice = *used_.insert(choices[kernel][index]).first;
    need.problem = &problems[choice.problem];
    need.index = choice.candidate;
  }

  std::map<const void*, std::map<Part, double>> regions;
  for (const runtime::Step* step : plan.steps())
    regions[step->region != nullptr ? static_cast<const void*>(step->region) : step]
           [part_of(*step)] += 1 + (device == nullptr ? runtime::estimated_ns(*step) : 0);
  for (const auto& [region, members] : regions) {
    for (const auto& [part, own_ns] : members) {
      guessed_ns_[part].first += own_ns;
      for (const auto& [other, ns] : members) {
        guessed_ns_[part].second += ns;
        ties_.emplace(part, other);
      }
    }
  }
}

double Rig::own_share(Part part) const {
  const auto found = guessed_ns_.find(part);
  return found != guessed_ns_.end() ? found->second.first / found->second.second : 0;
}

size_t Rig::place_of(Part part) { return part.first * size_classes + part.second; }

void Rig::start_timing_parts() {
  report_time = [](const stride0_function* function, const void* given, int64_t ns) {
    const Rig& rig = *static_cast<const Rig*>(function);
    const auto& step = *static_cast<const runtime::Step*>(given);
    if (step.region == nullptr) {
      rig.ns_[place_of(part_of(step))] += ns;
      return;
    }
    const std::span<const runtime::Member> members = step.region->members;
    const auto part_for = [](const runtime::Member& member) {
      return member.blocks != nullptr ? part_of(member.blocks->step) : Part(-1, 0);
    };
    for (const runtime::Member& member : members)
      if (member.blocks != nullptr &&
          &*std::ranges::find(members, part_for(member), part_for) == &member)
        rig.ns_[place_of(part_for(member))] += ns;
  };
}

}  // namespace stride0
