#include "autotune/search/verdict.h"

#include "tests/support.h"

namespace stride0 {
namespace {

constexpr double untimed = 0;

/// The user's calls have 100, 200 and 400 bytes, and validation shapes 50 and 300. Each list of
/// ratios is one finalist's, after the untuned choice.
std::string verdict_of(const std::vector<std::vector<double>>& ratios, size_t incumbent = 0,
                       bool is_made_up = false) {
  const TuningProblem problem{.calls = {{.bytes = {100, 100}, .weight = 1},
                                        {.bytes = {200, 200}, .weight = 1},
                                        {.bytes = {400, 400}, .weight = 1},
                                        {.bytes = {50, 50}},
                                        {.bytes = {300, 300}}},
                              .is_made_up = is_made_up};
  std::vector<Finalist> finalists = {{0, {problem.calls.size(), Comparison{}}}};
  for (const std::vector<double>& own : ratios) {
    Finalist& finalist = finalists.emplace_back();
    for (const double ratio : own)
      finalist.by_call.push_back(ratio == untimed ? std::nullopt
                                                  : std::optional(Comparison{ratio}));
  }
  const Verdict verdict = decide(problem, finalists, incumbent);
  return str(verdict.finalist, join(verdict.niches, "", [](const Niche& niche) {
               return str(", ", niche.finalist, " at ", niche.bytes.least, "-", niche.bytes.most);
             }));
}

TEST(Verdict, ADifferenceWithinTheNoiseIsNone) {
  const std::vector<double> untuned(7, 100);
  EXPECT_FALSE(Comparison::of(std::vector<double>(7, 99), untuned).wins());
  EXPECT_FALSE(Comparison::of({60, 130, 95, 70, 120, 80, 110}, untuned).wins());
  EXPECT_TRUE(Comparison::of({90, 91, 89, 90, 150, 90, 90}, untuned).wins());
}

TEST(Verdict, NoiseCannotExcuseALargeLossAndCallsForAnotherTiming) {
  EXPECT_TRUE((Comparison{1.04, 0.2}.loses()));
  EXPECT_TRUE((Comparison{1, 0.06}.may_hide_a_loss()));
  EXPECT_FALSE((Comparison{1, 0.01}.may_hide_a_loss()));
  EXPECT_FALSE((Comparison{0.9, 0.06}.may_hide_a_loss()));
}

TEST(Verdict, GivingUpThreadsTakesALargeWin) {
  EXPECT_FALSE((Comparison{0.9, 0.01}.without_threads().wins()));
  EXPECT_TRUE((Comparison{0.8, 0.01}.without_threads().wins()));
  // A stored winner that has come to lose is still retired.
  EXPECT_TRUE(Comparison{}.beats(Comparison{1.1, 0.01}.without_threads()));
}

TEST(Verdict, TheClassGoesToTheFastestThatLosesNowhere) {
  EXPECT_EQ(verdict_of({{0.9, 0.9, 0.9, 1, 1}, {0.8, 0.8, 0.8, 1.01, 0.9}}), "2");
  EXPECT_EQ(verdict_of({{0.99, 0.99, 0.99, 0.5, 0.5}}), "0");
}

TEST(Verdict, OneThatLosesAtOtherSizesIsKeptOnlyWhereItWins) {
  EXPECT_EQ(verdict_of({{0.8, 0.8, 0.8, 1.2, 1}}), "0, 1 at 100-400");
  EXPECT_EQ(verdict_of({{0.8, 0.8, 0.8, 1, 1.2}}), "0, 1 at 100-200, 1 at 400-400");
  EXPECT_EQ(verdict_of({{0.8, 0.8, 0.8, untimed, 1}}), "0, 1 at 100-400");
  EXPECT_EQ(verdict_of({{0.9, 0.9, 0.9, 1, 1}, {1.3, 0.7, 1, 1, 1}}), "1, 2 at 200-200");
  EXPECT_EQ(verdict_of({{0.8, 0.8, 0.8, 1.2, 1}}, 0, true), "0");
}

TEST(Verdict, TheIncumbentStaysUnlessItIsBeatenOrLoses) {
  EXPECT_EQ(verdict_of({{0.9, 0.9, 0.9, 1, 1}, {0.89, 0.89, 0.89, 1, 1}}, 1), "1");
  EXPECT_EQ(verdict_of({{0.9, 0.9, 0.9, 1, 1}, {0.8, 0.8, 0.8, 1, 1}}, 1), "2");
  EXPECT_EQ(verdict_of({{1, 1, 1, 1.2, 1}}, 1), "0");
}

}  // namespace
}  // namespace stride0
