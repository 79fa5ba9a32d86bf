#include "program/calls/chains.h"

#include "program/calls/probes.h"
#include "runtime/abi/fold_call.h"
#include "runtime/gpu/grid_call.h"

namespace stride0 {
namespace {

/// Each costs a plan, and its variants.
constexpr int most_chains = 32;

Kernel chain_for(const Program& program, std::span<const int32_t> wiring) {
  Kernel whole;
  Chain chain{.wiring = {wiring.begin(), wiring.end()}};
  for (auto wire = wiring.begin(); wire != wiring.end();) {
    Link& link = chain.links.emplace_back(Link{program.kernels[*wire++]});
    link.is_over_results = *wire++ != 0;
    for (const Element input : link.kernel.inputs)
      if (link.sources.emplace_back(*wire++) == std::ssize(whole.inputs))
        whole.inputs.push_back(input);
    while (link.stored.size() < link.kernel.results().size()) link.stored.push_back(*wire++ != 0);
    if (!whole.fold) whole.fold = link.kernel.fold;
  }
  whole.chain = std::make_shared<Chain>(std::move(chain));
  return whole;
}

/// The combiners of the links, side by side.
std::vector<int32_t> wiring_of_combiner(const Program& program, const Chain& chain) {
  std::vector<int32_t> wiring;
  int inputs = 0;
  auto wire = chain.wiring.begin();
  for (const Link& link : chain.links) {
    // A kernel without a stage is a combiner, and so its own.
    const auto stage = std::ranges::find(program.stages, *wire, &runtime::Stage::kernel);
    const int combiner = stage != program.stages.end() ? stage->combiner : *wire;
    wiring.insert(wiring.end(), {combiner, 0});
    for (size_t i = 0; i < link.stored.size(); ++i) wiring.push_back(inputs++);
    wiring.insert(wiring.end(), link.stored.size(), 1);
    wire += 2 + std::ssize(link.sources) + std::ssize(link.stored);
  }
  return wiring;
}

int index_of_chain(Program& program, const std::vector<int32_t>& wiring) {
  const auto found = std::ranges::find_if(program.kernels, [&](const Kernel& kernel) {
    return kernel.chain && kernel.chain->wiring == wiring;
  });
  if (found != program.kernels.end()) return static_cast<int>(found - program.kernels.begin());
  Kernel kernel = chain_for(program, wiring);
  if (kernel.only_reduces()) {
    Chain chain = *kernel.chain;
    const std::vector<int32_t> combiner = wiring_of_combiner(program, chain);
    chain.combiner = combiner == wiring ? static_cast<int>(program.kernels.size())
                                        : index_of_chain(program, combiner);
    kernel.chain = std::make_shared<Chain>(std::move(chain));
  }
  program.kernels.push_back(kernel);
  return static_cast<int>(program.kernels.size()) - 1;
}

/// Those after the first may be only parts of it. Empty if there is none.
std::vector<int32_t> first_missing_chain(const Program& program, const CallShapes& shapes) {
  const Tables tables(program);
  const TensorList tensors(tables.function(), shapes);
  const OwnedPlan plan(tables.function(), tensors);
  std::span<const int32_t> first;
  for (const runtime::Wiring* chain = plan.plan().missing_chains; chain; chain = chain->next)
    first = chain->wires;
  return {first.begin(), first.end()};
}

bool has_a_fold(const Program& program) {
  return std::ranges::any_of(program.kernels,
                             [](const Kernel& kernel) { return kernel.fold != nullptr; });
}

}  // namespace

std::vector<CallShapes> calls_of_other_lengths(const Program& program) {
  if (!has_a_fold(program)) return {};
  const Prober prober(program);
  std::vector<CallShapes> calls;
  for (const std::optional<CallShapes>& call :
       {prober.solve({}, 12), prober.solve({}, runtime::longest_team_column + 128),
        prober.solve(prober.with_innermost({}, 5 * runtime::longest_segment / 2), 24),
        prober.solve(prober.with_innermost({}, 192), 8)})
    if (call) calls.push_back(*call);
  return calls;
}

void add_chains(Program& program, std::vector<CallShapes> given) {
  if (!has_a_fold(program)) return;
  if (const std::optional<CallShapes> usual = Prober(program).solve({})) given.push_back(*usual);
  std::ranges::copy(calls_of_other_lengths(program), std::back_inserter(given));
  int count = 0;
  for (const CallShapes& shapes : given) {
    for (; count < most_chains; ++count) {
      const std::vector<int32_t> wiring = first_missing_chain(program, shapes);
      if (wiring.empty()) break;
      index_of_chain(program, wiring);
    }
  }
}

}  // namespace stride0
