#include "cli/stage_table.h"

#include <algorithm>

#include "graph/ir/kernel_words.h"
#include "runtime/gpu/regions.h"
#include "runtime/plan/region.h"
#include "runtime/plan/solve.h"
#include "runtime/plan/sort.h"
#include "support/text.h"

namespace stride0 {
namespace {

constexpr size_t most_rows = 12;

/// By runtime::SolveKind.
constexpr const char* solve_names[] = {"Cholesky factorisation", "LU factorisation",
                                       "triangular solve", "triangular solve"};

using Row = std::array<std::string, 5>;

std::string aligned(const std::vector<Row>& rows) {
  std::ostringstream out;
  for (const Row& row : rows) {
    for (size_t column = 0; column + 1 < row.size(); ++column) {
      size_t width = 0;
      for (const Row& other : rows) width = std::max(width, other[column].size());
      out << "  " << std::left << std::setw(static_cast<int>(width)) << row[column];
    }
    out << "  " << row.back() << "\n";
  }
  return std::move(out).str();
}

std::string regions_of(const std::vector<const runtime::Step*>& steps) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < steps.size(); first = ++last) {
    while (last + 1 < steps.size() && steps[last + 1]->region == steps[first]->region) ++last;
    if (last > first && steps[first]->region != nullptr)
      runs.push_back(str(first + 1, last == first + 1 ? " and " : " to ", last + 1));
  }
  return runs.empty()
             ? ""
             : str("  Stages ", join(runs),
                   " take turns on small blocks, so what they pass on stays in the cache.\n");
}

std::string routines_in(const OwnedPlan& plan) {
  for (const runtime::Step* step = plan.plan().steps; step != nullptr; step = step->next)
    if (step->kind == runtime::StageKind::Routine)
      return "  Its loops are compiled whole, with their small stages, which are not listed.\n";
  return "";
}

}  // namespace

std::string extents_of(const runtime::Step& step) {
  const auto text = [](runtime::List extents) {
    while (extents.size() > 1 && extents.back() == 1) extents = extents.first(extents.size() - 1);
    return join(extents | std::views::reverse, "x");
  };
  const runtime::List all(step.extents, step.rank);
  if (step.solve != nullptr) return str(all[0], "x", step.solve->rows, "x", step.solve->columns);
  if (step.sort != nullptr) return str(all[0], "x", step.sort->length);
  if (step.stencil != nullptr) return join(step.stencil->extents, "x");
  if (step.reduction.axes == 0) return text(all);
  return str(text(all.subspan(step.reduction.axes)), ", ",
             step.kind == runtime::StageKind::Scan ? "scanning " : "reducing ",
             text(all.first(step.reduction.axes)), " for each");
}

std::string stage_table(const Executable& executable, const CallShapes& shapes) {
  const TensorList tensors(executable.function(), shapes);
  const OwnedPlan plan(executable.function(), tensors);
  const std::vector<const runtime::Step*> steps = plan.steps();
  const std::string routines = routines_in(plan);
  if (steps.empty()) return routines.empty() ? "  It runs no kernel.\n" : routines;
  std::vector<const runtime::Step*> largest = steps;
  std::ranges::stable_sort(largest, std::greater(), &runtime::Step::bytes_touched);
  largest.resize(std::min(largest.size(), most_rows));

  std::vector<Row> rows = {{"Stage", "Does", "Over", "Moves", "Schedule"}};
  for (size_t i = 0; i < steps.size(); ++i) {
    const runtime::Step& step = *steps[i];
    if (std::ranges::count(largest, &step) == 0) continue;
    const Variant& variant = executable.variant_for(step);
    rows.push_back({str(i + 1),
                    step.sort != nullptr ? "sort"
                    : step.solve != nullptr
                        ? solve_names[static_cast<int>(step.solve->kind)]
                        : work_in_words(executable.build().program.kernels[step.kernel_index]),
                    extents_of(step), bytes_text(static_cast<double>(step.bytes_touched)),
                    step.sort != nullptr && !variant.target.is_gpu()
                        ? ""
                        : variant.schedule.text() + (variant.is_tuned() ? " (tuned)" : "")});
  }
  const size_t hidden = steps.size() - largest.size();
  return aligned(rows) +
         (hidden == 0 ? "" : str("  It has ", counted(hidden, "smaller stage"), " too.\n")) +
         regions_of(steps) + routines;
}

}  // namespace stride0
