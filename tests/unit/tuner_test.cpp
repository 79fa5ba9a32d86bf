#include <unistd.h>

#include <csignal>

#include "autotune/report.h"
#include "autotune/search.h"
#include "autotune/subjects.h"
#include "tests/support.h"

namespace stride0 {
namespace {

/// Real candidates, except that those with certain names misbehave.
class Saboteur final : public CandidateSource {
 public:
  explicit Saboteur(Subjects& real) : real_(real) {}
  const stride0_function& function(const TuningProblem& problem) override {
    return real_.function(problem);
  }
  void load(const TuningProblem& problem, int kernel, int index,
            stride0_variant& variant) override {
    real_.load(problem, kernel, index, variant);
  }
  stride0_variant candidate(const TuningProblem& problem, int index) override {
    stride0_variant variant = real_.candidate(problem, 0);
    const std::string& name = problem.candidates[index].schedule;
    if (name == "crashes") variant.code = [](void**) { return std::raise(SIGKILL); };
    if (name == "hangs") variant.code = [](void**) { return pause(); };
    if (name == "idles") variant.code = [](void**) { return 0; };
    if (name == "fails") refuse("it does not compile");
    return variant;
  }

 private:
  Subjects& real_;
};

TEST(Tuner, RecordsCrashesHangsAndWrongResultsAndGoesOn) {
  Subjects subjects(Target::parse("host"));
  subjects.add("row_bias", import_text(workload_text("row_bias")), {parse_shapes("4x99,99")});
  TuningProblem problem = subjects.problems().at(0);
  const std::string untuned = problem.candidates[0].schedule;
  problem.candidates = {{untuned}, {"crashes"}, {"hangs"}, {"idles"}, {"fails"}};
  const TemporaryFolder folder;
  Saboteur source(subjects);
  const SweepOptions options{
      .database = folder.path() / "a.db", .trial_seconds = 8, .exhaustive = true};
  EXPECT_EQ(sweep({problem}, source, options).at(0).winner, untuned);
  const auto outcomes = [&] {
    return join(Database::read(options.database, true).records, " ",
                [](const Record& record) { return record.outcome; });
  };
  EXPECT_EQ(outcomes(), "ok crashed timeout wrong failed winner");

  // A crash gets one more chance, and a failed build any number.
  problem.candidates.erase(problem.candidates.begin() + 2);
  EXPECT_EQ(sweep({problem}, source, options).at(0).resumed, 2);
  EXPECT_EQ(sweep({problem}, source, options).at(0).resumed, 3);
  EXPECT_EQ(outcomes(),
            "ok crashed timeout wrong failed winner crashed failed winner failed winner");
}

TEST(Tuner, WaitsOnceForAnEndlessLoopAndGoesOn) {
  Subjects subjects(Target::parse("host"));
  subjects.add("endless", import_text(R"(
    func.func @main(%x: tensor<?xf32>, %first: tensor<f32>) -> tensor<?xf32> {
      %0:2 = stablehlo.while(%a = %x, %s = %first) : tensor<?xf32>, tensor<f32> cond {
        %more = stablehlo.compare EQ, %s, %s : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %b = stablehlo.negate %a : tensor<?xf32>
        %t = stablehlo.negate %s : tensor<f32>
        stablehlo.return %b, %t : tensor<?xf32>, tensor<f32>
      }
      return %0#0 : tensor<?xf32>
    })"),
               {parse_shapes("99,scalar"), parse_shapes("9,scalar")});
  subjects.add("row_bias", import_text(workload_text("row_bias")), {parse_shapes("4x99,99")});
  std::vector<TuningProblem> problems = subjects.problems();
  ASSERT_EQ(problems.size(), 3);
  problems[2].candidates.resize(1);
  const TemporaryFolder folder;
  const SweepOptions options{
      .database = folder.path() / "a.db", .trial_seconds = 5, .exhaustive = true};
  const std::vector<ProblemOutcome> outcomes = sweep(problems, subjects, options);
  EXPECT_THAT(outcomes[0].failure, HasSubstr("a loop may never end"));
  EXPECT_EQ(outcomes[1].failure, outcomes[0].failure);
  EXPECT_EQ(join(Database::read(options.database, true).records, " ",
                 [](const Record& record) { return record.outcome; }),
            "timeout ok winner");
}

TEST(Tuner, AStoredWinnerThatCannotBeTimedStays) {
  Subjects subjects(Target::parse("host"));
  subjects.add("row_bias", import_text(workload_text("row_bias")), {parse_shapes("2x999,999")});
  TuningProblem problem = subjects.problems().at(0);
  const std::string tall = "rows vector=4 rows=4";
  problem.candidates = {problem.candidates[0], {tall}};
  RecordKey key = problem.key;
  key.processor = processor_name();
  for (const std::string& stored : {tall, std::string("rows vector=2")}) {
    const TemporaryFolder folder;
    const SweepOptions options{.database = folder.path() / "a.db", .exhaustive = true};
    Database::append(options.database, {{key, "9x99,99", stored, "winner", 1, 2, current_time()}});
    EXPECT_EQ(sweep({problem}, subjects, options).at(0).winner, stored);
    EXPECT_EQ(std::ranges::count(Database::read(options.database, true).records, "winner",
                                 &Record::outcome),
              1);
  }
}

TEST(Tuner, AGeneralVariantThatDisagreesWithTheReferenceStopsTheProblem) {
  Subjects subjects(Target::parse("host"));
  subjects.add("row_bias", import_text(workload_text("row_bias")), {parse_shapes("4x99,99")});
  TuningProblem problem = subjects.problems().at(0);
  problem.samples[7].value.real ^= 1;
  EXPECT_THAT(Trials(problem, subjects, 60).run({0}, 1).detail,
              HasSubstr("disagrees with the reference evaluator"));
}

TEST(Tuner, ACandidateGetsDenseCopiesOfStridedAndReversedRows) {
  const std::string reversed = R"(
    func.func @main(%x: tensor<?x?xf32>, %start: tensor<f32>) -> tensor<?xf32> {
      %0 = stablehlo.reverse %x, dims = [1] : tensor<?x?xf32>
      %1 = stablehlo.reduce(%0 init: %start) applies stablehlo.add across dimensions = [1]
          : (tensor<?x?xf32>, tensor<f32>) -> tensor<?xf32>
      return %1 : tensor<?xf32>
    })";
  Subjects subjects(Target::parse("host"));
  subjects.add("strided", import_text(workload_text("nearest_centre", "reduce")),
               {parse_shapes("99x3,70x3")});
  subjects.add("reversed", import_text(reversed),
               {parse_shapes("9x99,scalar"), parse_shapes("99x21,scalar")});
  for (const TuningProblem& problem : subjects.problems()) {
    const Trials::Result result = Trials(problem, subjects, 60).run({0}, 1);
    EXPECT_EQ(result.outcome, "ok") << problem.key.pattern << ": " << result.detail;
  }
}

TEST(Tuner, SweepsEachSizeClassWithoutShapes) {
  Subjects subjects(Target::parse("host"));
  subjects.add("outer",
               import_text(one_op("chlo.broadcast_add %a0, %a1", {"?x1xi8", "256xi8"}, "?x256xi8")),
               {});
  for (const std::string_view size : size_class_names)
    EXPECT_TRUE(std::ranges::any_of(subjects.problems(), [&](const TuningProblem& p) {
      return p.key.size_class == size && p.key.pattern == "0p,1=,1p/long";
    })) << size;
}

TEST(Tuner, TheGuidedSearchFindsTheBestWithAFractionOfTheTrials) {
  std::vector<Candidate> candidates;
  std::vector<double> ratios;
  for (int code = 0; code < 625; ++code) {
    const int knobs[] = {code % 5, code / 5 % 5, code / 25 % 5, code / 125};
    candidates.push_back(
        {str("family a=", knobs[0], " b=", knobs[1], " c=", knobs[2], " d=", knobs[3])});
    ratios.push_back((1 + std::abs(knobs[0] - 3) * 0.2) * (1 + std::abs(knobs[1] - 1) * 0.3) *
                     (1 + knobs[2] * 0.1) * (1 + std::abs(knobs[3] - 4) * 0.1));
  }
  Search search(candidates, false);
  for (int trial = 0; trial < 30; ++trial) {
    const int next = search.next().value_or(0);
    search.report(next, ratios[next] / ratios[0]);
  }
  EXPECT_EQ(candidates[search.ranking()[0]].schedule, "family a=3 b=1 c=0 d=4");
}

TEST(Tuner, TheIncumbentStaysUnlessBeatenByMoreThanTheNoise) {
  const std::vector<double> incumbent(7, 100);
  EXPECT_EQ(choose_finalist({incumbent, std::vector<double>(7, 99)}), 0);
  EXPECT_EQ(choose_finalist({incumbent, {60, 130, 95, 70, 120, 80, 110}}), 0);
  EXPECT_EQ(choose_finalist({incumbent, std::vector<double>(7, 95), {90, 91, 89, 90, 150, 90, 90}}),
            2);
}

TEST(Tuner, NamesStayTextInTheReport) {
  const std::string page = html_report({{.label = "<script>x</script>",
                                         .winner = "rows",
                                         .untuned_ns = 2,
                                         .tuned_ns = 1,
                                         .ratios = {1, 0.5}}});
  EXPECT_THAT(page,
              ::testing::AllOf(HasSubstr("&lt;script&gt;"), ::testing::Not(HasSubstr("<script>")),
                               HasSubstr("<polyline")));
}

}  // namespace
}  // namespace stride0
