// Pixels, records, transposes and borders: in every width of element, on every x86 level, and at
// sizes that are cut into tiles.
#include <numeric>

#include "runtime/plan/region.h"
#include "tests/support.h"

namespace stride0 {
namespace {

/// `T` stands for the element type.
std::string with_type(const std::string& text, std::string_view type) {
  return join(split(str(" ", text, " "), 'T'), type);
}

struct Case {
  const char* name;
  const char* text;
  const char* shapes;
  const char* family;  // of the last step
  friend std::ostream& operator<<(std::ostream& out, const Case& c) { return out << c.name; }
};

constexpr Case cases[] = {
    {"reversed_channels",
     R"(func.func @main(%x: tensor<?x3xT>) -> tensor<?x3xT> {
          %y = stablehlo.reverse %x, dims = [1] : tensor<?x3xT>
          return %y : tensor<?x3xT> })",
     "203x3", "cells"},
    {"colour_and_alpha",
     R"(func.func @main(%x: tensor<203x3xT>, %a: tensor<203x2xT>) -> tensor<203x5xT> {
          %y = stablehlo.concatenate %x, %a, dim = 1
               : (tensor<203x3xT>, tensor<203x2xT>) -> tensor<203x5xT>
          %z = stablehlo.add %y, %y : tensor<203x5xT>
          return %z : tensor<203x5xT> })",
     "203x3,203x2", "rows"},
    {"times_the_last_channel",
     R"(func.func @main(%x: tensor<203x4xT>) -> tensor<203x3xT> {
          %c = stablehlo.slice %x [0:203, 0:3] : (tensor<203x4xT>) -> tensor<203x3xT>
          %a = stablehlo.slice %x [0:203, 3:4] : (tensor<203x4xT>) -> tensor<203x1xT>
          %y = chlo.broadcast_multiply %c, %a
               : (tensor<203x3xT>, tensor<203x1xT>) -> tensor<203x3xT>
          return %y : tensor<203x3xT> })",
     "203x4", "cells"},
    {"transposed",
     R"(func.func @main(%x: tensor<?x?xT>, %y: tensor<?x?xT>) -> tensor<?x?xT> {
          %t = stablehlo.transpose %x, dims = [1, 0] : (tensor<?x?xT>) -> tensor<?x?xT>
          %z = stablehlo.add %t, %y : tensor<?x?xT>
          return %z : tensor<?x?xT> })",
     "131x77,77x131", "squares"},
};

class Layouts : public ::testing::TestWithParam<Case> {};

TEST_P(Layouts, UseWholeVectorsAndGiveTheReferenceResult) {
  std::vector targets = {Target::parse("host")};
  if (targets[0].level == runtime::Avx512) targets.push_back(Target::parse("x86-64-linux-avx2"));
  Random random(1);
  for (const Element type : {Element::U8, Element::BF16, Element::F32, Element::F64}) {
    const std::string text = with_type(GetParam().text, name_of(type));
    std::vector<Tensor> arguments;
    for (const ArgumentShape& argument : parse_shapes(GetParam().shapes))
      arguments.push_back(random_tensor(type, argument.shape, random));
    for (const Target& target : targets) {
      const auto executable = compile_text(text, {.targets = {target}});
      for (const bool at_end : {false, true}) {
        std::vector<const Variant*> used;
        EXPECT_EQ(check_call(*executable, import_text(text), arguments, at_end, nullptr, &used), "")
            << name_of(type) << " on " << target.name;
        ASSERT_EQ(used.size(), 1);
        EXPECT_EQ(used[0]->schedule.family, GetParam().family) << name_of(type);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Kinds, Layouts, ::testing::ValuesIn(cases),
                         ::testing::PrintToStringParamName());

TEST(Layout, ChannelsOfBytesAreWidenedWithinTheirImage) {
  const Target avx2 = Target::parse("x86-64-linux-avx2");
  if (!avx2.runs_here()) GTEST_SKIP() << "needs AVX2";
  const std::string text = workload_text("rgb_to_grey", "wide");
  const auto executable = compile_text(text, {.targets = {avx2}});
  Random random(1);
  for (const int64_t width : {65, 79, 80, 128, 203}) {
    const std::vector image = {random_tensor(Element::U8, {1, width, 3}, random)};
    for (const bool at_end : {false, true}) {
      std::vector<const Variant*> used;
      EXPECT_EQ(check_call(*executable, import_text(text), image, at_end, nullptr, &used), "")
          << width;
      EXPECT_EQ(used.at(0)->schedule.family, "cells") << width;
    }
  }
}

TEST(Layout, ARaggedListIsCutIntoOneTileForEachThread) {
  const auto executable = compile_text(workload_text("row_bias"));
  for (const int64_t length : {65'536, 65'537, 65'578, 65'599, 65'663}) {
    std::vector<Tensor> all;
    for (const Shape& shape : {Shape{1, length}, Shape{length}, Shape{1, length}})
      all.emplace_back(Element::F32, shape);
    const TensorList tensors(all);
    const OwnedPlan plan(executable->function(), tensors.data(), runtime::Goal::Launch, 2);
    EXPECT_EQ(plan.steps().at(0)->tiling.tiles, 2) << length;
  }
}

TEST(Layout, ATransposeBeyondTheCacheGoesTileByTile) {
  const auto executable = compile_text(workload_text("transpose", "wide"));
  // Rows of whole cache lines are streamed; the others are fetched.
  for (const int64_t rows : {2048, 2051}) {
    const int64_t columns = runtime::machine().cache_bytes / rows / 8 + 77;
    const Tensor input(Element::F32, {rows, columns});
    auto* const given = reinterpret_cast<std::uint32_t*>(input.bytes().data());
    std::iota(given, given + input.count(), 0);
    const Tensor output = executable->run({input})[0];
    const auto* const got = reinterpret_cast<const std::uint32_t*>(output.bytes().data());
    int64_t wrong = 0;
    for (int64_t i = 0; i < input.count(); ++i)
      wrong += got[i] == given[i % rows * columns + i / rows] ? 0 : 1;
    EXPECT_EQ(wrong, 0) << rows;
  }
}

TEST(Layout, PiecesThatShareRowsRunAsOneRegion) {
  const std::string text = workload_text("concatenate_channels", "wide");
  const auto executable = compile_text(text);
  Random random(1);
  std::vector<Tensor> arguments;
  for (const int64_t width : {24, 8, 3})
    arguments.push_back(random_tensor(Element::F32, {3001, width}, random));
  EXPECT_EQ(check_call(*executable, import_text(text), arguments, true), "");
  const OwnedPlan plan(executable->function(), TensorList(arguments).data(), runtime::Goal::Nests);
  ASSERT_NE(plan.steps()[0]->region, nullptr);
  EXPECT_EQ(plan.steps()[0]->region->members.size(), 3);
}

TEST(Layout, ACellIsStoredWithItsSchedule) {
  Schedule schedule;
  schedule.update("cells vector=16 rows=8 cell=3x2,1/0/3,1/3/n");
  EXPECT_EQ(schedule.text(), "cells vector=16 rows=8 cell=3x2,1/0/3,1/3/n");
  for (const char* const bad :
       {"3", "0,1", "99,1/1", "3,1/x", "3,1/3/3", "3,1/99999", "2x2x2,1/1/1/1"})
    EXPECT_THAT(refusal([&] { schedule.update(str("cells cell=", bad)); }),
                HasSubstr("expected a cell"));
}

}  // namespace
}  // namespace stride0
