// Tensors of more than 2^31 elements and 4 GiB. It needs 10 GiB of memory: see `make test-large`.
#include "autotune/problems/problem.h"
#include "tests/support.h"

namespace stride0 {
namespace {

/// Compares every element of a + b, where `index_in_b` maps the result's index to b's.
template <typename IndexInB>
void expect_sum(const std::string& shapes, IndexInB index_in_b) {
  const auto executable =
      compile_text(one_op("chlo.broadcast_add %a0, %a1", {"*xi8", "*xi8"}, "*xi8"));
  const std::vector<Tensor> arguments =
      make_arguments(executable->function(), parse_shapes(shapes));
  const Tensor sum = executable->run(arguments)[0];
  ASSERT_GT(sum.count(), int64_t{1} << 32);
  const std::span<const char> a = arguments[0].bytes();
  const std::span<const char> b = arguments[1].bytes();
  int64_t wrong = 0;
  for (int64_t i = 0; i < sum.count(); ++i)
    wrong += sum.bytes()[i] != static_cast<char>(a[i] + b[index_in_b(i)]) ? 1 : 0;
  EXPECT_EQ(wrong, 0);
}

TEST(Large, OneAxisLongerThan32Bits) {
  expect_sum("4294967311,1", [](int64_t) { return 0; });
}

TEST(Large, RowsFartherApartThan31Bits) {
  expect_sum("2x2147483659,2x1", [](int64_t i) { return i / 2147483659; });
}

TEST(Large, ManyRows) {
  expect_sum("65537x65539,65539", [](int64_t i) { return i % 65539; });
}

TEST(Large, ManyShortRows) {
  expect_sum("1431655777x3,3", [](int64_t i) { return i % 3; });
}

TEST(Large, ATranspose) {
  constexpr int64_t rows = 46349;
  constexpr int64_t columns = 46351;
  const auto executable =
      compile_text(one_op("stablehlo.transpose %a0, dims = [1, 0]", {"?x?xi16"}, "?x?xi16"));
  const Tensor x = make_arguments(executable->function(), {{{rows, columns}}})[0];
  const Tensor y = executable->run({x})[0];
  for (int64_t i = y.count() - 1; i >= 0; i -= 997)
    ASSERT_EQ(y.at(i), x.at(i % rows * columns + i / rows)) << i;
}

}  // namespace
}  // namespace stride0
