// The cost model, and the order in which the tuner tries candidates. No test here takes a time.
#include "autotune/search/search.h"

#include "autotune/search/contest.h"
#include "tests/support.h"

namespace stride0 {
namespace {

/// Four knobs of five values, of which a=3 b=1 c=0 d=4 are best.
struct Landscape {
  TuningProblem problem{.traits = {"row=long"}};
  std::vector<double> ratios;

  Landscape() {
    for (int code = 0; code < 625; ++code) {
      const int knobs[] = {code % 5, code / 5 % 5, code / 25 % 5, code / 125};
      problem.candidates.push_back(
          {str("family a=", knobs[0], " b=", knobs[1], " c=", knobs[2], " d=", knobs[3])});
      ratios.push_back((1 + std::abs(knobs[0] - 3) * 0.1) * (1 + std::abs(knobs[1] - 1) * 0.15) *
                       (1 + knobs[2] * 0.1) * (1 + std::abs(knobs[3] - 4) * 0.1));
    }
  }

  /// Until it finds the best. It adds what it measures to the records.
  int trials(const CostModel& model, std::vector<Record>& records) const {
    records.push_back({{}, "", problem.candidates[0].schedule + ";row=long", "traits"});
    Search search(problem, model);
    while (problem.candidates[search.ranking()[0]].schedule != "family a=3 b=1 c=0 d=4") {
      const int next = search.proposals(1).at(0).candidate;
      search.report(next, ratios[next] / ratios[0]);
      records.push_back({{}, "", problem.candidates[next].schedule, "ok", ratios[next], ratios[0]});
    }
    return static_cast<int>(search.measured());
  }
};

TEST(Search, FindsTheBestWithFewTrialsAndFewerWithAFittedModel) {
  const Landscape landscape;
  std::vector<Record> records;
  const int unaided = landscape.trials({}, records);
  EXPECT_LE(unaided, 25);
  const CostModel stored(CostModel().fitted_to(records).text());
  EXPECT_LE(landscape.trials(stored, records), unaided * 2 / 3);
}

TEST(CostModel, TellsKernelsApartByTheirTraits) {
  std::vector<Record> records;
  for (int kernel = 0; kernel < 400; ++kernel) {
    const RecordKey key{str(kernel)};
    const bool is_long = kernel % 2 == 0;
    records.push_back({key, "", is_long ? "rows;row=long" : "rows;row~8", "traits"});
    records.push_back({key, "", "rows tail=mask", "ok", is_long ? 1.3 : 0.8, 1});
    records.push_back({key, "", "rows tail=mask", "busy", 9, 1});
  }
  const CostModel model = CostModel().fitted_to(records);
  EXPECT_GT(model.effect("rows:tail=mask", {"row=long"}), 0.15);
  EXPECT_LT(model.effect("rows:tail=mask", {"row~8"}), -0.1);
  EXPECT_EQ(model.effect("rows:unroll=2", {"row~8"}), 0);
}

TEST(Contest, AWinnerThatIsNotConfirmedLeavesTheStoredOne) {
  const TuningProblem problem{.calls = {{.bytes = {100, 100}, .weight = 1}},
                              .candidates = {{"untuned"}, {"old"}, {"new"}}};
  Contest contest(problem, {0, {1000}, {2}}, {{problem.key, "", "old", "winner", 900, 1000}});
  contest.report(1, 0, {1000, 1000, {0.9}});
  contest.report(2, 0, {1000, 1000, {0.7}});
  contest.decide();
  EXPECT_TRUE(contest.has_changed());
  EXPECT_EQ(contest.records().at(0).schedule, "new");
  contest.withdraw();
  EXPECT_TRUE(contest.records().empty());
  EXPECT_EQ(contest.outcomes().at(0).schedule, "old");
}

}  // namespace
}  // namespace stride0
