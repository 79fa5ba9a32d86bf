#include "schedules/traits.h"

#include <cmath>

#include "runtime/plan/launch.h"
#include "runtime/plan/product_blocks.h"
#include "runtime/shapes/reduction_nest.h"
#include "support/system.h"
#include "support/text.h"

namespace stride0 {
namespace {
using Numbers = std::map<std::string, double>;

void describe_arithmetic(const Kernel& kernel, Numbers& traits) {
  traits["cost"] = kernel.cost();
  for (const ScalarFunction* function : {&kernel.lead().map, &kernel.lead().body}) {
    for (const Scalar& scalar : function->scalars) {
      traits["constants"] += scalar.kind == Scalar::Constant ? 1 : 0;
      traits["lookups"] += scalar.kind == Scalar::Lookup ? 1 : 0;
      traits["arithmetic"] += scalar.cost();
      traits["costliest"] = std::max<double>(traits["costliest"], scalar.cost());
      traits["floats"] += scalar.kind == Scalar::Apply && is(scalar.element, Inexact) ? 1 : 0;
    }
  }
  traits["reduces"] = kernel.reduces();
  traits["scans"] = kernel.lead().scans();
  traits["loops"] = kernel.loops();
  traits["scatters"] = kernel.scatters();
}

void describe_operands(const Problem& problem, Numbers& traits) {
  const std::vector<Element> operands = problem.kernel.operands();
  traits["narrowest"] = 16;
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::string letters = spelling({&problem.pattern.access[i], 1});
    const std::string side = i < problem.kernel.inputs.size() ? "in" : "out";
    ++traits[side];
    ++traits[str(side, "_along_", letters[0])];
    ++traits[str(side, "_across_", letters[1] == '=' ? 'r' : letters[1])];
    ++traits[str(side, "_", letters[0], letters[1] == '=' ? 'r' : letters[1])];
    if (problem.pattern.access[i].along == Along::Expands) continue;
    traits[side + "_bytes"] += bytes_of(operands[i]);
    traits["narrowest"] = std::min<double>(traits["narrowest"], bytes_of(operands[i]));
  }
}

Traits in_words(const Numbers& traits) {
  Traits words;
  for (const auto& [name, value] : traits)
    if (value != 0) words.push_back(str(name, "=", static_cast<int64_t>(value)));
  return words;
}

Numbers describe(const Problem& problem) {
  Numbers traits;
  describe_arithmetic(problem.kernel, traits);
  describe_operands(problem, traits);
  const auto& [kernel, pattern, target] = problem;
  traits["lanes"] = problem.lanes();
  traits["vector_bytes"] = target.vector_bytes;
  traits["divides_integers"] = problem.divides_integers();
  traits["row"] = pattern.inner;
  traits["cell"] = pattern.cell.exists() ? pattern.cell.size() : 0;
  traits["cell_axes"] = pattern.cell.exists() ? pattern.cell.axes() : 0;
  traits["stencil"] = pattern.is_stencil;
  return traits;
}

}  // namespace

Traits traits_of(const Problem& problem) { return in_words(describe(problem)); }

Traits traits_of(const Problem& problem, const runtime::Step& step) {
  Numbers traits = describe(problem);
  traits["call_size"] = step.pattern.size_class;
  if (problem.target.is_gpu()) return in_words(traits);
  const int row = step.reduction.axes;
  traits["call_ns"] = runtime::estimated_ns(step);
  traits["call_region"] = step.region != nullptr;
  traits["call_terms"] = row > 0 ? runtime::reduction_length(step) : 0;
  traits["call_product_rows"] = step.is_product() ? runtime::product_rows(step) : 0;
  traits["call_columns"] = step.extents[row];
  traits["call_rows"] = step.rank > row + 1 ? step.extents[row + 1] : 1;
  return in_words(traits);
}

const CostModel& shipped_cost_model(const Target& target) {
  static const CostModel for_gpus;
  static const CostModel model(read_file(installed_file("cost_model.txt"), INT32_MAX));
  return target.is_gpu() ? for_gpus : model;
}

}  // namespace stride0
