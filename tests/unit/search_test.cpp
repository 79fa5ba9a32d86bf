// The cost model, and the order in which the tuner tries candidates. No test here takes a time.
#include "autotune/search/search.h"

#include "autotune/search/contest.h"
#include "schedules/untuned.h"
#include "tests/support.h"

namespace stride0 {
namespace {

/// Four knobs of five values, of which a=3 b=1 c=0 d=4 are best.
struct Landscape {
  TuningProblem problem{.traits = {"cost=9"}};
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
    records.push_back({{}, "", problem.candidates[0].schedule + ";cost=9", "traits"});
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
  const CostModel stored(CostModel().fitted_to(records, 100).text());
  EXPECT_LE(landscape.trials(stored, records), unaided * 2 / 3);
}

/// On AVX2, single vectors gain with a cheap kernel and lose with a costly one. Several rows at
/// once always gain, and threads gain on a large call.
CostModel model_of_made_up_records() {
  std::vector<Record> records;
  for (int kernel = 0; kernel < 200; ++kernel) {
    const RecordKey key{str(kernel)};
    const bool is_costly = kernel % 2 == 0;
    const int size = kernel / 2 % 2 + 1;
    records.push_back({key, "",
                       str("rows vector=32;lanes=8 vector_bytes=32 cost=", is_costly ? 40 : 4,
                           " call_size=", size),
                       "traits"});
    records.push_back({key, "", "rows vector=8", "ok", is_costly ? 1.3 : 0.8, 1});
    records.push_back({key, "", "rows vector=8", "busy", 9, 1});
    records.push_back({key, "", "rows vector=32 rows=2", "ok", 0.6, 1});
    records.push_back({key, "", "rows vector=32 threads=on", "ok", size == 2 ? 0.7 : 1.2, 1});
  }
  return CostModel(CostModel().fitted_to(records, 100).text());
}

TEST(CostModel, TellsKernelsAndCallsApartByTheirTraits) {
  const CostModel model = model_of_made_up_records();
  const auto ratio = [&](const char* schedule, Traits traits) {
    traits.insert(traits.end(), {"lanes=8", "vector_bytes=32"});
    return std::exp(model.effect(schedule, traits) - model.effect("rows vector=32", traits));
  };
  EXPECT_NEAR(ratio("rows vector=8", {"cost=40"}), 1.3, 0.03);
  EXPECT_NEAR(ratio("rows vector=8", {"cost=4"}), 0.8, 0.03);
  EXPECT_NEAR(ratio("rows vector=32 threads=on", {"cost=4", "call_size=1"}), 1.2, 0.03);
  EXPECT_NEAR(ratio("rows vector=32 threads=on", {"cost=4", "call_size=2"}), 0.7, 0.03);
}

TEST(CostModel, MakesTheUntunedChoiceOnProcessorsThatItKnows) {
  const Program program = lower(import_text(R"(
    func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %y = stablehlo.negate %x : tensor<?xf32>
      return %y : tensor<?xf32>
    })"));
  const auto choice_for = [&](const char* name, const CostModel& model) {
    const Target target = Target::parse(name);
    return untuned_schedules({program.kernels.back(), *Pattern::parse("1p,1p/long"), target}, false,
                             model)
        .front()
        .text();
  };
  const CostModel model = model_of_made_up_records();
  EXPECT_EQ(choice_for("x86-64-linux-avx2", {}), "rows vector=32");
  // Two rows at once would be faster still, but would leave a call with one row to the general
  // path.
  EXPECT_THAT(choice_for("x86-64-linux-avx2", model),
              testing::MatchesRegex("rows vector=(4|8|16)( unroll=.)?"));
  EXPECT_EQ(choice_for("x86-64-linux-avx512_skylake", model), "rows vector=64");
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
