#include "tests/support.h"
#include "tests/ulp.h"

namespace stride0 {
namespace {

TEST(Math, UnaryF32IsWithin3Ulp) {
  for (const Op op : own_unary) {
    const WorstError worst = sweep_f32(op, 4099);
    EXPECT_LE(worst.ulp, 3) << info(op).name << " at " << worst.x;
  }
}

TEST(Math, SpecialValuesAndTheOtherFunctionsAreWithin3Ulp) {
  const auto check = [](std::span<const Op> ops, Element type) {
    for (const Op op : ops) {
      const WorstError worst = sample(op, type, 50'000);
      EXPECT_LE(worst.ulp, 3) << info(op).name << " of " << name_of(type) << " at " << worst.x
                              << ", " << worst.y;
    }
  };
  for (const Element type : {Element::F32, Element::F64}) {
    check(own_unary, type);
    check(own_binary, type);
  }
}

TEST(Math, TheMeasureSeesEveryKindOfError) {
  EXPECT_EQ(ulp_error(Element::F32, 1 + 0x1p-22L, 1), 2);
  EXPECT_EQ(ulp_error(Element::F32, 0, 0x1p-147L), 4);
  EXPECT_EQ(ulp_error(Element::F32, -0.0L, 0), INFINITY);
  EXPECT_EQ(ulp_error(Element::F32, 1, NAN), INFINITY);
  EXPECT_EQ(ulp_error(Element::F64, 1e308L, INFINITY), INFINITY);
}

}  // namespace
}  // namespace stride0
