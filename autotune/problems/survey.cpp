#include "autotune/problems/survey.h"

#include <random>

#include "schedules/schedule.h"

namespace stride0 {

void draw_candidates(TuningProblem& problem) {
  constexpr size_t most_codes = 12;
  if (problem.is_whole_function()) return;
  // Those with one code go together. The first of them sets no knob that steers the runtime.
  std::map<Schedule, std::vector<Candidate>> codes;
  for (const Candidate& candidate : problem.candidates) {
    Schedule schedule;
    schedule.update(candidate.schedule);
    if (!candidate.is_redundant) codes[schedule.code_only()].push_back(candidate);
  }
  std::mt19937 random(std::hash<std::string>()(problem.key.kernel + problem.key.pattern));
  std::vector<std::pair<int, const Schedule*>> order;
  order.reserve(codes.size());
  for (const auto& [code, candidates] : codes) order.emplace_back(0, &code);
  std::ranges::shuffle(order, random);
  std::map<std::string, int> drawn;
  for (auto& [turn, code] : order) turn = drawn[code->family]++;
  std::ranges::stable_sort(order, {}, [](const auto& own) { return own.first; });
  order.resize(std::min(order.size(), most_codes));

  problem.candidates.resize(1);
  const auto keep = [&](const Candidate& candidate) {
    if (!problem.index_of(candidate.schedule)) problem.candidates.push_back(candidate);
  };
  for (const auto& [turn, code] : order) {
    const std::vector<Candidate>& candidates = codes[*code];
    keep(candidates[0]);
    if (turn < 2) keep(candidates[random() % candidates.size()]);
  }
}

}  // namespace stride0
