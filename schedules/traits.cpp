#include "schedules/traits.h"

#include <cmath>
#include <set>

#include "runtime/plan/launch.h"
#include "runtime/plan/product_blocks.h"
#include "runtime/shapes/reduction_nest.h"
#include "support/system.h"
#include "support/text.h"

namespace stride0 {
namespace {

/// A number counts by the power of `base` that it reaches.
template <typename Number>
std::string about(std::string_view name, Number number, int base) {
  int64_t power = 1;
  while (static_cast<double>(power) * base <= static_cast<double>(number)) power *= base;
  return str(name, "~", power);
}

Traits static_traits_of(const Problem& problem) {
  const auto& [kernel, pattern, target] = problem;
  std::set<std::string> traits = {about("cost", kernel.cost(), 2),
                                  about("operands", pattern.access.size(), 2),
                                  about("results", kernel.results().size(), 2)};
  if (!target.is_gpu())
    traits.insert({str("lanes=", problem.lanes()), str("vector_bytes=", target.vector_bytes)});
  for (const Access& access : pattern.access) traits.insert("has=" + spelling({&access, 1}));
  traits.insert(pattern.inner == 0 ? "row=long" : about("row", pattern.inner, 2));
  if (pattern.inner % problem.lanes() != 0) traits.insert("ragged");
  if (pattern.is_stencil) traits.insert("stencil");
  if (kernel.lead().scans()) traits.insert("scans");
  if (kernel.loops()) traits.insert("loops");
  if (kernel.scatters()) traits.insert("scatters");
  return {traits.begin(), traits.end()};
}

}  // namespace

Traits traits_of(const Problem& problem, const runtime::Step& step) {
  Traits traits = static_traits_of(problem);
  traits.push_back(str("size=", size_class_names[step.pattern.size_class]));
  if (problem.target.is_gpu()) return traits;
  traits.push_back(about("ns", runtime::estimated_ns(step), 4));
  if (step.region != nullptr) traits.emplace_back("region");
  if (step.reduction.axes > 0) traits.push_back(about("terms", runtime::reduction_length(step), 4));
  if (step.is_product()) traits.push_back(about("rows", runtime::product_rows(step), 4));
  traits.push_back(about("columns", step.extents[step.reduction.axes], 4));
  return traits;
}

const CostModel& shipped_cost_model() {
  static const CostModel model(read_file(installed_file("cost_model.txt"), INT32_MAX));
  return model;
}

}  // namespace stride0
