// The files and options that we parse ourselves.
#include <set>

#include "cli/npy.h"
#include "graph/ir/kernel_key.h"
#include "program/calls/recorded_calls.h"
#include "tests/support.h"

namespace stride0 {
namespace {

using namespace std::string_literals;

std::string npy(const std::string& header, const std::string& data) {
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

TEST(Npy, RoundTripsEveryType) {
  Random random(1);
  for (size_t i = 0; i < element_table.size(); ++i) {
    const Tensor tensor = random_tensor(static_cast<Element>(i), Shape(i % 3, 3), random);
    const Tensor back =
        parse_npy(npy_header(tensor).append(tensor.bytes().data(), tensor.bytes().size()), "x.npy",
                  tensor.element());
    EXPECT_EQ(back.element(), tensor.element());
    EXPECT_EQ(difference(back, tensor), "");
  }
}

TEST(Npy, ReadsBigEndianFortranOrderFromPython2) {
  const Tensor tensor =
      parse_npy(npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 3L), }",
                    "\0\1\0\4\0\2\0\5\0\3\0\6"s),
                "x.npy");
  EXPECT_THAT(values_of(tensor), ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST(Npy, RefusalsNameTheFileAndTheCause) {
  const auto error = [](const std::string& contents) {
    return refusal([&] { parse_npy(contents, "x.npy"); });
  };
  EXPECT_EQ(error("1,2,3"), "x.npy: this is not a .npy file, as numpy.save writes");
  EXPECT_THAT(error("PK\3\4"), HasSubstr(".npz archive"));
  EXPECT_THAT(error(npy("{'descr': '<U3', 'fortran_order': False, 'shape': ()}", "")),
              HasSubstr("'<U3' is not supported"));
  EXPECT_THAT(error(npy("{'descr': '|V1', 'fortran_order': False, 'shape': ()}", "a")),
              HasSubstr("raw bytes ('|V1'), which serve only for an argument of i4"));
  EXPECT_THAT(error(npy("{'descr': '<f4', 'fortran_order': False, 'shape': (9,)}", "abcd")),
              HasSubstr("needs 36 bytes, and there are 4"));
  EXPECT_THAT(
      error(
          npy("{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999, 99999999999)}", "")),
      HasSubstr("no tensor can have its shape"));
}

TEST(ShapesOption, TakesWhatPeopleType) {
  EXPECT_EQ(to_string(parse_shapes(" 64 X 768 , Scalar, = 4096,=[7, 2],3×4")),
            "64x768,scalar,=4096,=[7,2],3x4");
  EXPECT_EQ(to_string(parse_shapes("=0.010,=2.,=1e-30,=-1e3")), "=0.01,=2.0,=1e-30,=-1000.0");
  for (const char* const bad :
       {"64x", "64 768", "4x-1", "4,,4", "=", "=[1,", "1.5", "99999999999999999999"})
    EXPECT_THAT(refusal([&] { parse_shapes(bad); }), HasSubstr("write a shape as 64x768")) << bad;
}

TEST(ShapesOption, TakesStridesAndResults) {
  const std::string text = "64x768/1x-64,=3,out=64x768/768x1,out=scalar";
  EXPECT_EQ(to_string(parse_shapes(text)), text);
  EXPECT_THAT(refusal([] { parse_shapes("4x4/1"); }), HasSubstr("a stride for each extent"));
  EXPECT_THAT(refusal([] { parse_shapes("out==4"); }), HasSubstr("cannot read"));
}

TEST(CallsFormat, Version1OpensAsEditorsSaveItAndDamageIsNamed) {
  RecordedCalls all;
  all.add(
      "\xEF\xBB\xBFstride0-calls 1\r\n# count\r\n12\t96\tab\t3x4/1x3,=2\tmain\r\n\r\n"
      " 7  0 cd  -  other \r\n5\t96\tab\t3y4\tmain\r\n5\t96",
      "a.calls");
  EXPECT_EQ(join(all.calls, ";",
                 [](const RecordedCall& call) {
                   return str(call.count, " ", call.id, " ", to_string(call.shapes), " ",
                              call.function);
                 }),
            "12 ab 3x4/1x3,=2 main;7 cd  other");
  EXPECT_THAT(all.warnings, ElementsAre(HasSubstr("a.calls:6:1"), HasSubstr("a.calls:7:1")));
  EXPECT_THAT(refusal([&] { all.add("stride0-calls 2\n", "b"); }), HasSubstr("newer stride0"));
  EXPECT_THAT(refusal([&] { all.add("stride0-tuning 1\n", "b"); }),
              HasSubstr("not a file of calls"));
}

/// The schedule of the call's first step. `key` is given that step's kernel and pattern.
std::string first_schedule(const std::string& text, const Database& database, const char* shapes,
                           RecordKey* key = nullptr) {
  const Target target = Target::parse("x86-64-linux-avx2");
  const auto executable =
      compile_text(text, {{target}, Winners(database, {target}, "Example CPU (25/1)")});
  const TensorList tensors(executable->function(), parse_shapes(shapes));
  const OwnedPlan plan(executable->function(), tensors);
  const runtime::Step& step = *plan.steps().at(0);
  if (key != nullptr) {
    key->kernel = kernel_id(executable->build().program.kernels[step.kernel_index]);
    key->pattern = Pattern::of(step, false).text();
  }
  return executable->variant_for(step).schedule.text();
}

std::string schedule_of_row_bias(const Database& database, const char* shapes) {
  return first_schedule(workload_text("row_bias"), database, shapes);
}

TEST(DatabaseFormat, AnUntunedChoiceThatHasStayedTakesNoCallFromAnother) {
  Record winner = Database::read(STRIDE0_SOURCE "/tests/modules/version1.db", true).winners().at(0);
  winner.schedule = "rows vector=8";
  winner.untuned_ns = 0;
  EXPECT_EQ(schedule_of_row_bias({{winner}}, "64x99,99"), "rows vector=8");
  EXPECT_EQ(schedule_of_row_bias({{winner}}, "64x768,768"), "rows vector=32");
  winner.untuned_ns = 2 * winner.ns;
  EXPECT_EQ(schedule_of_row_bias({{winner}}, "64x768,768"), "rows vector=8");
}

TEST(DatabaseFormat, AWinnerThatTakesRowsInPairsLeavesThreeRowsToAnother) {
  const std::string text =
      one_op("stablehlo.reduce(%a0 init: %a1) applies stablehlo.add across dimensions = [1]",
             {"?x?xf32", "f32"}, "?xf32");
  Record winner = Database::read(STRIDE0_SOURCE "/tests/modules/version1.db", true).winners().at(0);
  winner.schedule = "lanes rows=2 block_bytes=65536";
  first_schedule(text, {}, "4x8000,scalar", &winner.key);
  EXPECT_EQ(first_schedule(text, {{winner}}, "4x8000,scalar"), winner.schedule);
  EXPECT_EQ(first_schedule(text, {{winner}}, "3x8000,scalar"), "lanes");
}

TEST(DatabaseFormat, AWinnerForSomeSizesServesOnlyThoseUntilItIsRetired) {
  Database database = Database::read(STRIDE0_SOURCE "/tests/modules/version1.db", true);
  Record niche = database.winners().at(0);
  const std::string usual = std::exchange(niche.schedule, "rows vector=8 threads=off");
  niche.bytes = {390'000, 400'000};
  const auto schedule_for = [&](const Record& added, const char* shapes) {
    database.records.push_back(
        Database::parse("stride0-tuning 1\n" + added.line(), "").records.at(0));
    return schedule_of_row_bias(database, shapes);
  };
  EXPECT_EQ(schedule_for(niche, "64x768,768"), niche.schedule);
  EXPECT_EQ(schedule_for(niche, "65x768,768"), usual);
  niche.outcome = "retired";
  EXPECT_EQ(schedule_for(niche, "64x768,768"), usual);
}

Record record(const std::string& schedule) {
  return {{"kernel", "1p,1p/long", "cache", "target", "processor", "compiler"},
          "64",
          schedule,
          "ok",
          1.5,
          3,
          "2026-01-02T03:04:05Z"};
}

TEST(DatabaseFormat, Version1StillOpens) {
  const Database database = Database::read(STRIDE0_SOURCE "/tests/modules/version1.db", true);
  ASSERT_EQ(database.records.size(), 2);
  const Target target = Target::parse("x86-64-linux-avx2");
  Winners winners(database, {target}, "Example CPU (25/1)");
  const std::vector<Variant> variants =
      winners.variants(lower(import_text(workload_text("row_bias"))).kernels.back(), target);
  ASSERT_EQ(variants.size(), 1);
  EXPECT_EQ(variants[0].schedule.text(), "rows vector=16 rows=4 threads=on");
  EXPECT_EQ(variants[0].size_class, runtime::Cached);
}

/// The file is the winners of a sweep by the first release, over all its workloads.
TEST(DatabaseFormat, TheFirstReleasesWinnersAreStillSelected) {
  const Database database = Database::read(STRIDE0_SOURCE "/tests/modules/first_release.db", true);
  ASSERT_EQ(database.records.size(), 29);
  const Target target = Target::parse("x86-64-linux-avx2");
  BuildOptions options{{target}, Winners(database, {target}, database.records[0].key.processor)};
  std::set<const Record*> selected;
  for (const auto& file : std::filesystem::directory_iterator(STRIDE0_SOURCE "/bench/workloads")) {
    if (file.path().extension() != ".mlir") continue;
    const Executable executable(
        plan_build(lower(import_text(workload_text(file.path().stem()))), options));
    for (const Record& record : database.records) {
      // Shapes that belong to another workload are refused.
      refusal([&] {
        const TensorList tensors(executable.function(), parse_shapes(record.shapes));
        const OwnedPlan plan(executable.function(), tensors.data(), runtime::Goal::Nests);
        for (const runtime::Step* step : plan.steps()) {
          const Variant& variant = executable.variant_for(*step);
          if (kernel_id(executable.build().program.kernels[step->kernel_index]) ==
                  record.key.kernel &&
              variant.is_tuned() && variant.schedule.text() == record.schedule)
            selected.insert(&record);
        }
      });
    }
  }
  for (const Record& record : database.records)
    EXPECT_TRUE(selected.contains(&record)) << record.key.pattern << " " << record.shapes;
  EXPECT_THAT(options.winners.notes, ::testing::Not(::testing::Contains(HasSubstr("not using"))));
}

TEST(DatabaseFormat, KeysKeepTheirSpelling) {
  const Program program = lower(import_text(workload_text("segment_sum", "indexed")));
  EXPECT_THAT(
      kernel_key(program.kernels.back()),
      HasSubstr(
          "\nscatter in order, at the offset that precedes the last output, where that is true:\n"
          "%0: f32 = input 0\n%1: f32 = input 1\n%2: f32 = add %0, %1\noutput %2\n"));
  EXPECT_EQ(kernel_id(Kernel::copy(4)), "6a7186fd42444bdd");
}

TEST(DatabaseFormat, AProcessorsSettingsAreCheckedAndReachItsTarget) {
  const auto target_with = [](const std::string& settings, std::string& notes) {
    const Target target = Target::parse("x86-64-linux-avx2");
    const Winners winners({{{{"processor", "processor", "any", target.name, "A CPU (1/2)"},
                             "any",
                             settings,
                             "winner"}}},
                          {target}, "");
    notes = join(winners.notes);
    return fitted_to(winners.processors, target);
  };
  std::string notes;
  EXPECT_TRUE(target_with("processor shuffles=halves", notes).shuffles_halves);
  EXPECT_EQ(notes, "");
  EXPECT_FALSE(target_with("processor shuffles=sideways", notes).shuffles_halves);
  EXPECT_THAT(notes, HasSubstr("'shuffles=sideways' is no setting of a processor"));
  EXPECT_TRUE(Target::parse("x86-64-linux-avx2-tune_znver1").shuffles_halves);
}

TEST(DatabaseFormat, TheFirstReleasesGpuSchedulesAreStillValid) {
  const Target target = Target::parse("cuda");
  const Program program = lower(import_text(workload_text("row_bias")));
  const auto is_still_valid = [&](const char* pattern, const std::string& text) {
    Schedule schedule;
    schedule.update(text);
    return is_valid({program.kernels.back(), Pattern::parse(pattern).value(), target}, schedule);
  };
  for (const int unroll : {1, 2, 4, 8})
    for (const int vector : {1, 4})
      for (const int group : {128, 256, 512})
        EXPECT_TRUE(is_still_valid(
            "1p,1=,1p/long/2", str("grid vector=", vector, " unroll=", unroll, " group=", group)));
  for (const int unroll : {1, 2})
    for (const int group : {64, 128, 256})
      EXPECT_TRUE(is_still_valid("tx,1=,1p/long/2",
                                 str("shared_tiles unroll=", unroll, " rows=32 group=", group)));
}

TEST(DatabaseFormat, AnotherMachinesRecordsAreReportedAndNotUsed) {
  const Target target = Target::parse("x86-64-linux-avx2");
  Winners winners(Database::read(STRIDE0_SOURCE "/tests/modules/version1.db", true), {target},
                  "Other CPU");
  EXPECT_TRUE(winners.variants(lower(import_text(workload_text("row_bias"))).kernels.back(), target)
                  .empty());
  EXPECT_THAT(
      winners.notes,
      ElementsAre(HasSubstr(
          "not using 1 schedule tuned on another machine or target: 'Example CPU (25/1)'")));
}

TEST(DatabaseFormat, ATruncatedRecordIsSkippedAndLaterOnesSurvive) {
  const TemporaryFolder folder;
  const Path path = folder.path() / "a.db";
  Database::append(path, {record("first"), record("second")});
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 3);
  Database::append(path, {record("third")});
  const Database database = Database::read(path, true);
  EXPECT_THAT(database.warnings,
              ElementsAre(HasSubstr("a.db:4:1: warning: skipped a truncated or damaged record")));
  EXPECT_EQ(join(database.records, " ", [](const Record& r) { return r.schedule; }), "first third");
}

TEST(DatabaseFormat, ReadsWindowsTextAndRefusesOtherFiles) {
  EXPECT_EQ(Database::parse("\xEF\xBB\xBFstride0-tuning 1\r\n\r\n" + record("rows").line(), "a.db")
                .records.at(0)
                .line(),
            record("rows").line());
  EXPECT_THAT(refusal([] { Database::parse("stride0-tuning 2\n", "a.db"); }),
              HasSubstr("a.db:1:1: this tuning database has format version 2"));
  EXPECT_THAT(refusal([] { Database::parse("func.func @main", "a.db"); }),
              HasSubstr("this is not a tuning database"));
}

TEST(DatabaseFormat, WhateverOpensStillOpensAfterARecordIsAdded) {
  const TemporaryFolder folder;
  const Path path = folder.path() / "a.db";
  for (const char* const start : {"\n", "# ours", "\xEF\xBB\xBF", "stride0-tuning 1\r# old\r"}) {
    write_file(path, start);
    Database::append(path, {record("rows")});
    EXPECT_EQ(Database::read(path, true).records.size(), 1) << start;
  }
}

}  // namespace
}  // namespace stride0
