#include <unistd.h>

#include <csignal>
#include <set>

#include "autotune/problems/subjects.h"
#include "autotune/problems/trial_calls.h"
#include "autotune/report/report.h"
#include "autotune/search/sweep.h"
#include "tests/support.h"

namespace stride0 {
namespace {

/// Real candidates, except that those with certain names misbehave.
class Saboteur final : public CandidateSource {
 public:
  explicit Saboteur(Subjects& real) : real_(real) {}
  const stride0_function& function(int index) override { return real_.function(index); }
  stride0_variant candidate(const TuningProblem& problem, int /*index*/) override {
    return real_.candidate(problem, 0);
  }
  void load(const std::vector<Need>& needs) override {
    for (const Need& need : needs) {
      const std::string name =
          need.problem != nullptr ? need.problem->candidates[need.index].schedule : "";
      if (name.empty()) real_.load({need});
      if (name == "crashes") need.variant->code = [](void*, void*) { return std::raise(SIGKILL); };
      if (name == "hangs") need.variant->code = [](void*, void*) { return pause(); };
      if (name == "idles") need.variant->code = [](void*, void*) { return 0; };
      if (name == "fails") refuse("it does not compile");
    }
  }

 private:
  Subjects& real_;
};

Outcomes sweep(const std::vector<TuningProblem>& problems, CandidateSource& source,
               const SweepOptions& options) {
  Sweep all(options);
  all.run(problems, source);
  return all.finish();
}

std::vector<TuningProblem> whole_problems(Subjects& subjects) {
  std::vector<TuningProblem> problems = subjects.problems();
  for (TuningProblem& problem : problems) {
    subjects.add_candidates(problem);
    subjects.add_samples(problem);
  }
  return problems;
}

Trials::Result run_untuned(const TuningProblem& problem, Subjects& subjects, int call = 0) {
  return Trials({&problem, 1}, subjects, 60).compare({0, call}, {{0, 0}}, 1);
}

std::string outcomes_in(const Path& database) {
  return join(Database::read(database, true).records, " ",
              [](const Record& record) { return record.outcome; });
}

TEST(Tuner, RecordsCrashesHangsAndWrongResultsAndGoesOn) {
  Subjects subjects(Target::parse("host"));
  subjects.add("row_bias", import_text(workload_text("row_bias")), {parse_shapes("4x99,99")});
  TuningProblem problem = whole_problems(subjects).at(0);
  const std::string untuned = problem.candidates[0].schedule;
  problem.candidates = {{untuned}, {"crashes"}, {"hangs"}, {"idles"}, {"fails"}};
  const TemporaryFolder folder;
  Saboteur source(subjects);
  const SweepOptions options{
      .database = folder.path() / "a.db", .trial_seconds = 8, .exhaustive = true};
  EXPECT_EQ(sweep({problem}, source, options).problems.at(0).calls.at(0).schedule, untuned);
  EXPECT_EQ(outcomes_in(options.database), "traits crashed timeout wrong failed winner");

  // A crash gets one more chance, and a failed build any number.
  problem.candidates.erase(problem.candidates.begin() + 2);
  EXPECT_EQ(sweep({problem}, source, options).problems.at(0).resumed, 1);
  EXPECT_EQ(sweep({problem}, source, options).problems.at(0).resumed, 2);
  EXPECT_EQ(outcomes_in(options.database),
            "traits crashed timeout wrong failed winner crashed failed failed");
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
  std::vector<TuningProblem> problems = whole_problems(subjects);
  ASSERT_EQ(problems.size(), 3);
  problems[2].candidates.resize(1);
  const TemporaryFolder folder;
  const SweepOptions options{
      .database = folder.path() / "a.db", .trial_seconds = 5, .exhaustive = true};
  for (const ProblemOutcome& outcome : sweep(problems, subjects, options).problems)
    EXPECT_EQ(outcome.failure.find("a loop may never end") != std::string::npos,
              outcome.label == "endless");
  EXPECT_EQ(outcomes_in(options.database), "traits winner");
}

TEST(Tuner, AStoredWinnerThatCannotBeTimedStays) {
  Subjects subjects(Target::parse("host"));
  subjects.add("row_bias", import_text(workload_text("row_bias")), {parse_shapes("2x999,999")});
  TuningProblem problem = whole_problems(subjects).at(0);
  const std::string tall = "rows vector=4 rows=4";
  problem.candidates = {problem.candidates[0], {tall}};
  RecordKey key = problem.key;
  key.processor = processor_name();
  for (const std::string& stored : {tall, std::string("rows vector=2")}) {
    const TemporaryFolder folder;
    const SweepOptions options{.database = folder.path() / "a.db", .exhaustive = true};
    Database::append(options.database, {{key, "9x99,99", stored, "winner", 1, 2, current_time()}});
    EXPECT_EQ(sweep({problem}, subjects, options).problems.at(0).calls.at(0).schedule, stored);
    EXPECT_EQ(std::ranges::count(Database::read(options.database, true).records, "winner",
                                 &Record::outcome),
              1);
  }
}

TEST(Tuner, AFunctionThatDisagreesWithTheReferenceIsNotTuned) {
  Subjects subjects(Target::parse("host"));
  subjects.add("row_bias", import_text(workload_text("row_bias")), {parse_shapes("4x99,99")});
  TuningProblem problem = whole_problems(subjects).at(0);
  problem.samples.at(7).value.real ^= 1;
  EXPECT_THAT(run_untuned(problem, subjects).detail,
              HasSubstr("disagrees with the reference evaluator"));
}

TEST(Tuner, ProfilesRegionsOfEveryKind) {
  for (const auto& [suite, name, shapes] : {std::tuple("reduce", "bias_gradient", "256x768"),
                                            {"reduce_more", "max_pool", "1x32x56x56"},
                                            {"reduce", "softmax", "96x1024"}}) {
    Subjects subjects(Target::parse("host"));
    subjects.add(name, import_text(workload_text(name, suite)), {parse_shapes(shapes)});
    const TuningProblem heaviest =
        std::ranges::max(subjects.problems(), {}, &TuningProblem::weight);
    const Trials::Result result = run_untuned(heaviest, subjects);
    ASSERT_EQ(result.outcome, "ok") << name << ": " << result.detail;
    EXPECT_GT(result.each.at(0).own_ns, 1) << name;
    EXPECT_LE(result.each.at(0).untuned_ns, result.call_ns + 1) << name;
  }
}

TEST(Tuner, AProblemNamesItsSourceLines) {
  const auto lines_of = [](const char* first, const char* second) {
    Subjects subjects(Target::parse("host"));
    subjects.add("f",
                 import_text(str("func.func @main(%x: tensor<?xf32>, %y: tensor<9x9xf32>) -> "
                                 "(tensor<?xf32>, tensor<9x9xf32>) {\n"
                                 "%0 = stablehlo.tanh %x : tensor<?xf32>",
                                 first, "\n%1 = stablehlo.negate %0 : tensor<?xf32>", second,
                                 "\n%2 = stablehlo.abs %y : tensor<9x9xf32>\nreturn %1, %2 : "
                                 "tensor<?xf32>, tensor<9x9xf32>\n}")),
                 {parse_shapes("99,9x9")});
    return join(subjects.problems(), "|",
                [](const TuningProblem& problem) { return problem.lines; });
  };
  EXPECT_THAT(lines_of("", ""), ::testing::MatchesRegex(".*:2-3\\|.*:4"));
  EXPECT_EQ(lines_of(R"( loc("/a/model.py":12:1))", R"( loc("/a/model.py":40:1))"),
            "model.py:12,40|");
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
  for (const TuningProblem& problem : whole_problems(subjects)) {
    const Trials::Result result = Trials({&problem, 1}, subjects, 60)
                                      .race({0, 0}, {{problem.calls[0].function, {{0, 0}}}}, 1);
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

TEST(Tuner, EveryGivenCallOfAClassCountsAndValidationShapesHaveItsPattern) {
  Subjects subjects(Target::parse("host"));
  subjects.add("row_bias", import_text(workload_text("row_bias")),
               {parse_shapes("64x768,768"), parse_shapes("100x512,512")});
  ASSERT_EQ(subjects.problems().size(), 1);
  TuningProblem problem = subjects.problems()[0];
  subjects.add_validation_shapes(problem);
  EXPECT_EQ(problem.given_calls(), 2);
  const auto has_a_validation_call = [&](auto is_such) {
    return std::ranges::any_of(problem.calls,
                               [&](auto& c) { return c.is_for_validation() && is_such(c); });
  };
  EXPECT_TRUE(
      has_a_validation_call([](const TrialCall& c) { return c.shapes[1].shape[0] % 2 == 1; }));
  for (const int64_t last_step : {1, 31})
    EXPECT_TRUE(
        has_a_validation_call([&](auto& c) { return c.shapes[1].shape[0] % 32 == last_step; }));
  EXPECT_TRUE(has_a_validation_call([](const TrialCall& c) { return c.bytes.most < 100'000; }));
  EXPECT_TRUE(has_a_validation_call([](const TrialCall& c) { return c.bytes.most > 2'000'000; }));
  for (const TrialCall& call : problem.calls) {
    const Nest nest = nests_of(subjects.function(0), call.shapes, false).at(0);
    EXPECT_EQ(nest.pattern.text(), problem.key.pattern);
    EXPECT_EQ(nest.size_class, runtime::Cached);
  }
}

TEST(Tuner, AKnobThatChangesNothingForTheCallsIsNotTried) {
  const auto thread_knobs = [](const char* shapes) {
    Subjects subjects(Target::parse("host"), {}, 2);
    subjects.add("row_bias", import_text(workload_text("row_bias")), {parse_shapes(shapes)});
    std::set<std::string> knobs;
    for (const std::vector<TuningProblem> all = whole_problems(subjects);
         const Candidate& own : all.at(0).candidates)
      for (const std::string& word : split(own.schedule, ' '))
        if (!own.is_redundant && word.starts_with("threads"))
          knobs.insert(word + (own.gives_up_threads ? " (alone)" : ""));
    return join(knobs, " ");
  };
  EXPECT_EQ(thread_knobs("256x768,768"), "threads=off (alone)");
  EXPECT_EQ(thread_knobs("16x768,768"), "threads=on threads_from_ns=1000");
}

TEST(Tuner, TimesCallsWithTheirStridesAndTheirResults) {
  Subjects subjects(Target::parse("host"));
  subjects.add("row_bias", import_text(workload_text("row_bias")),
               {parse_shapes("70x99/1x80,99/-1"), parse_shapes("70x99/0x1,99,out=70x99/-128x1")});
  const std::vector<TuningProblem> problems = subjects.problems();
  EXPECT_EQ(join(problems, " ", [](const TuningProblem& p) { return p.key.pattern; }),
            "tx,r=,1p/long 1=,1=,1x/long");
  for (TuningProblem problem : whole_problems(subjects)) {
    subjects.add_validation_shapes(problem);
    EXPECT_GT(problem.calls.size(), 1);
    for (int call = 0; call < std::ssize(problem.calls); ++call)
      EXPECT_EQ(run_untuned(problem, subjects, call).detail, "") << problem.key.pattern;
  }
}

TEST(Tuner, TheBudgetGoesWhereTheRecordedTimeGoes) {
  std::vector<RecordedCall> recorded = {{.count = 1, .shapes = parse_shapes("9999x3,3")}};
  for (int rows = 20; rows < 220; ++rows)
    recorded.push_back({.count = 50, .shapes = parse_shapes(str(rows, "x768,768"))});
  Subjects subjects(Target::parse("host"));
  subjects.add("row_bias", import_text(workload_text("row_bias")), {}, recorded);
  const std::vector<TuningProblem> problems = subjects.problems();
  ASSERT_EQ(problems.size(), 2);
  EXPECT_GT(problems[1].weight, 1000 * problems[0].weight);
  EXPECT_EQ(problems[1].calls.size(), 6);
}

TEST(Tuner, AWholeFunctionsWinnerChangesItsStagesButNotItsId) {
  const Graph graph = import_text(workload_text("softmax", "reduce"));
  Subjects subjects(Target::parse("host"));
  subjects.add("softmax", graph, {parse_shapes("9x99")});
  const TuningProblem problem = subjects.function_problems().at(0);
  const auto never =
      std::ranges::find(problem.candidates, "function store=never", &Candidate::schedule);
  ASSERT_NE(never, problem.candidates.end());
  EXPECT_EQ(Trials({&problem, 1}, subjects, 60)
                .compare({0, 0}, {{0, int(never - problem.candidates.begin())}}, 1)
                .outcome,
            "ok");

  Database database{{{problem.key, "9x99", never->schedule, "winner", 1, 2, current_time()}}};
  database.records[0].key.processor = processor_name();
  BuildOptions options{{subjects.target()}, Winners(database, {subjects.target()}, "")};
  const Program tuned = lower_as_tuned(graph, options);
  EXPECT_EQ(tuned.id, problem.key.kernel);
  EXPECT_EQ(tuned.stages.size(), lower(graph).stages.size() - 1);
  const size_t kernels = subjects.problems().size();
  subjects.follow(options.winners);
  EXPECT_EQ(subjects.problems().size(), kernels - 1);
}

TEST(Tuner, MadeUpCallsStayInProportion) {
  const std::string sliced = R"(
    func.func @main(%x: tensor<?x?xf32>) -> (tensor<3x3xf32>, tensor<?x?xf32>) {
      %0 = stablehlo.slice %x [2:5, 0:3] : (tensor<?x?xf32>) -> tensor<3x3xf32>
      %1 = stablehlo.negate %x : tensor<?x?xf32>
      return %0, %1 : tensor<3x3xf32>, tensor<?x?xf32>
    })";
  for (const std::string& text :
       {sliced, read_text(STRIDE0_SOURCE "/examples/rows.mlir", 1 << 20), workload_text("rope"),
        workload_text("causal_mask", "wide"), workload_text("nearest_centre", "reduce")}) {
    const auto executable = compile_text(text);
    const std::vector<CallShapes> calls = representative_calls(executable->build());
    EXPECT_GE(calls.size(), 3) << text;
    for (const CallShapes& shapes : calls) {
      const Effort effort = effort_of(executable->function(), shapes).value();
      EXPECT_LE(effort.bytes, 512 << 20) << to_string(shapes);
      EXPECT_LE(effort.ns, 1e8) << to_string(shapes);
    }
  }
}

TEST(Tuner, AFunctionWhoseLongRowsAreOutOfReachStillGetsACall) {
  const auto executable = compile_text(workload_text("alternating_rank6"));
  const std::vector<CallShapes> calls = likeliest_calls(executable->build());
  ASSERT_EQ(calls.size(), 1);
  EXPECT_LE(effort_of(executable->function(), calls[0]).value().bytes, 4 << 20);
}

TEST(Tuner, NamesStayTextInTheReport) {
  const std::string page = html_report({{{{2, 1}, 0, "<script>", "<script>"}},
                                        {{.label = "<script>x</script>",
                                          .lines = "<script>",
                                          .calls = {{{2, 1}, "<script>", "rows"}},
                                          .ratios = {1, 0.5}}}});
  EXPECT_THAT(page,
              ::testing::AllOf(HasSubstr("&lt;script&gt;"), ::testing::Not(HasSubstr("<script>")),
                               HasSubstr("<polyline")));
}

}  // namespace
}  // namespace stride0
