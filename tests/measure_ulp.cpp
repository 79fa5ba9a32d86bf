// Prints each math function's worst error: unary f32 over all 2^32 inputs, the others over a
// sample. With STRIDE0_ULP_STEP=N it takes one input in N.
// usage: measure_ulp [NAME...]
#include <algorithm>
#include <iostream>

#include "support/text.h"
#include "tests/ulp.h"

int main(int argc, char** argv) {
  using namespace stride0;
  const std::vector<std::string_view> names(argv + 1, argv + argc);
  const auto wanted = [&](Op op) {
    return names.empty() || std::ranges::count(names, info(op).name) > 0;
  };
  double worst = 0;
  const auto report = [&](Op op, Element type, const WorstError& error) {
    std::cout << info(op).name << " " << name_of(type) << ": "
              << str(std::fixed, std::setprecision(2), error.ulp) << " ULP at " << std::hexfloat
              << error.x << ", " << error.y << "\n"
              << std::flush;
    worst = std::max(worst, error.ulp);
  };
  constexpr int64_t samples = 10'000'000;
  const char* const given = std::getenv("STRIDE0_ULP_STEP");
  const int step = std::max(parse_number<int>(given != nullptr ? given : "").value_or(1), 1);
  for (const Op op : own_unary) {
    if (!wanted(op)) continue;
    report(op, Element::F32, sweep_f32(op, step));
    report(op, Element::F64, sample(op, Element::F64, samples / step));
  }
  for (const Op op : own_binary)
    for (const Element type : {Element::F32, Element::F64})
      if (wanted(op)) report(op, type, sample(op, type, samples / step));
  return worst <= 3 ? 0 : 1;
}
