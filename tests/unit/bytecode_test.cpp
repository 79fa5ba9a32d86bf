// Bytecode from a producer that has StableHLO's classes, against the same module as text.
#include "graph/reference/reference.h"
#include "importer/module.h"
#include "tests/support.h"

namespace stride0 {
namespace {

constexpr const char* text = STRIDE0_SOURCE "/tests/modules/stored.mlir";
constexpr const char* bytecode = STRIDE0_SOURCE "/tests/modules/stored.mlirbc";

TEST(Bytecode, MeansWhatItsTextMeans) {
  Random random(1);
  const std::vector<Tensor> arguments = {mild_tensor(Element::F32, {2, 3}, random)};
  const Graph written = Module::read(text).import();
  const Graph stored = Module::read(bytecode).import();
  Reference expected(written, arguments);
  Reference got(stored, arguments);
  ASSERT_EQ(stored.results.size(), written.results.size());
  for (int i = 0; i < std::ssize(stored.results); ++i)
    EXPECT_EQ(difference(got.result(i), expected.result(i)), "") << i;
}

TEST(Bytecode, NamesAnUnsupportedOpByItsNumberAndItsPythonLine) {
  EXPECT_THAT(refusal([] { std::ignore = Module::read(bytecode).import("spectrum"); }),
              ::testing::ContainsRegex(
                  R"(stored.mlirbc:1:[0-9]+: stablehlo.fft: .*once \(traced from model.py:12\))"));
}

TEST(Bytecode, ThatIsCutShortIsRefused) {
  const std::string whole = read_file(bytecode, 1 << 20);
  for (size_t size = 4; size < whole.size(); size += 37)
    EXPECT_THAT(refusal([&] { import_text(whole.substr(0, size)); }),
                HasSubstr("test.mlir:1:1: this MLIR bytecode is damaged"))
        << size;
}

}  // namespace
}  // namespace stride0
