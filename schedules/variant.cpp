#include "schedules/variant.h"

#include "runtime/gpu/grid_call.h"
#include "schedules/untuned.h"
#include "support/text.h"

namespace stride0 {
namespace {

/// Each of their loads costs a test, so only those that are likely to be single values may be.
uint32_t inputs_by_value(const Problem& problem, const Layout& layout) {
  const Kernel& kernel = problem.kernel;
  uint32_t inputs = 0;
  for (const RegionOp& op : kernel.ops)
    for (size_t i = 0; i < op.reaches.size(); ++i)
      if (op.sources[i] >= 0 && !op.reaches[i].steps.empty()) inputs |= 1U << op.sources[i];
  if (kernel.routine != nullptr || kernel.lead().kind >= RegionOp::Sort || kernel.is_stencil())
    return inputs;
  for (size_t i = layout.path == runtime::Panels ? 2 : 0; i < kernel.inputs.size(); ++i)
    if (layout.access[i].along == Along::Expands || problem.is_general() ||
        problem.pattern.access[i] == Access{Along::Expands, Across::Repeats})
      inputs |= kernel.is_table(i) || kernel.is_counter(i) ? 0 : 1U << i;
  return inputs;
}

/// A product has a pattern of its own, so its tiles come first.
std::vector<Variant> for_any_call_on_a_gpu(const Kernel& kernel, const Target& target) {
  std::vector<Variant> variants;
  for (const Along result : {Along::Columns, Along::Strided}) {
    Problem problem{kernel, Problem::anything(kernel), target};
    problem.pattern.access.back().along = result;
    for (const Schedule& schedule : usual_schedules(problem, false))
      variants.push_back(Variant::make(problem, schedule));
  }
  return variants;
}

}  // namespace

Variant Variant::make(const Problem& problem, const Schedule& schedule) {
  Layout layout = family_named(schedule.family).layout(problem, schedule);
  if (problem.target.is_gpu()) layout.grid.by_value = inputs_by_value(problem, layout);
  Variant variant{schedule, layout, problem.target, layout.access, layout.inner, layout.inner};
  variant.snug = layout.snug;
  if (problem.target.is_gpu() && (problem.kernel.is_elementwise() || problem.kernel.reduces()) &&
      layout.rank <
          (problem.kernel.reduces() ? runtime::most_reduced_axes : runtime::max_kernel_rank))
    variant.most_axes = layout.rank;
  if (problem.kernel.reduces()) {
    if (layout.inner != 0) return variant;
    variant.least_inner = layout.shortest;
    variant.most_inner = layout.longest;
    return variant;
  }
  if (schedule.cell.exists()) return variant;
  // A wide vector wastes much of a short row.
  if (!problem.target.is_gpu() && problem.pattern.inner == 0 && layout.path != runtime::Blocks &&
      layout.path != runtime::InPlace && !problem.kernel.needs_statements() &&
      schedule.vector > problem.lanes())
    variant.least_inner = runtime::longest_short_row + 1;
  return variant;
}

Variant Variant::tuned(const Problem& problem, const Schedule& schedule, runtime::SizeClass size) {
  Variant variant = make(problem, schedule);
  variant.access = problem.pattern.access;
  if (problem.target.is_gpu() && problem.pattern.is_product())
    variant.access = variant.layout.access;
  if (problem.pattern.inner != 0 || !problem.target.is_gpu())
    variant.most_inner = problem.pattern.inner;
  variant.least_inner =
      problem.pattern.inner == 0 ? runtime::longest_short_row + 1 : problem.pattern.inner;
  variant.size_class = size;
  // It also gets the blocks of other calls' regions, which may have fewer rows than any validation
  // shape.
  variant.snug = schedule.family == "lanes" && schedule.rows > 1;
  // Rows of one segment have the same pattern.
  variant.snug |= variant.layout.grid.form == runtime::GridForm::LongRows;
  return variant;
}

Variant Variant::general(const Kernel& kernel, const Target& target) {
  if (target.is_gpu()) return for_any_call_on_a_gpu(kernel, target).back();
  const Problem problem{kernel, Problem::anything(kernel), target};
  if (kernel.routine != nullptr) return make(problem, routine_family().start(problem));
  const bool has_its_own = kernel.reduces() || kernel.needs_statements();
  return make(problem, (has_its_own ? first_family(problem) : blocks_family()).start(problem));
}

std::vector<Variant> Variant::fallbacks(const Kernel& kernel, const Target& target) {
  std::vector<Variant> variants = for_any_call_on_a_gpu(kernel, target);
  variants.pop_back();
  return variants;
}

std::string Variant::code_key() const {
  return str(schedule.code_only().text(), " ", spelling(layout.access), " ", int{layout.path}, " ",
             layout.rank, " ", layout.inner, " ", layout.shortest, "-", layout.longest, " ",
             target.name, layout.grid.flat ? str(" from ", layout.columns) : "",
             layout.grid.by_value != 0 ? str(" by value ", layout.grid.by_value) : "");
}

stride0_variant Variant::entry() const {
  return {.serves = {.access = access.data(),
                     .least_cpu = target.level,
                     .size_class = size_class,
                     .least_bytes = bytes.least,
                     .most_bytes = bytes.most,
                     .least_inner = least_inner,
                     .most_inner = most_inner,
                     .most_axes = most_axes,
                     .snug = snug,
                     .exact_axes = schedule.cell.exists() ? int(schedule.cell.axes()) : 0,
                     .strides = schedule.cell.strides.data()},
          .needs = {.path = layout.path,
                    .rank = layout.rank,
                    .columns = layout.columns,
                    .rows = layout.rows,
                    .planes = layout.planes,
                    .lanes = schedule.vector},
          .grid = layout.grid,
          .launch = {.threads = static_cast<runtime::Switch>(schedule.threads),
                     .stream = static_cast<runtime::Streaming>(schedule.stream),
                     .task_kib = schedule.task_kib,
                     .block_bytes = schedule.block_bytes,
                     .threads_from_ns = schedule.threads_from_ns,
                     .pack = static_cast<runtime::Switch>(schedule.pack),
                     .by_columns = static_cast<runtime::Switch>(schedule.by_columns)}};
}

std::string Variant::serves() const {
  if (schedule.cell.exists() && !is_tuned()) return "its own cell";
  if (all_among(access, {Along::Any}) && most_axes == 0 && layout.grid.wide == 0 &&
      least_inner == 0 && most_inner == 0)
    return "any call";
  std::string text = str(spelling(access), ", rows of ");
  if (layout.path == runtime::Panels)
    text = str(spelling(access), ", any extents");
  else
    text += most_inner != 0 ? str(least_inner < most_inner ? "up to " : "", most_inner)
                            : str(std::max(least_inner, layout.columns), " or more");
  if (layout.grid.form == runtime::GridForm::LongRows)
    text += ", in several segments";
  else if (snug && target.is_gpu())
    text += " that fill its tiles well";
  else if (snug)
    text += layout.rows > 1 ? ", unless they are few and odd" : " that fill its vectors well";
  if (most_axes != 0) text += str(", up to ", most_axes, most_axes == 1 ? " axis" : " axes");
  if (layout.grid.wide != 0) text += ", aligned";
  if (bytes.exists()) return str(text, ", tuned for ", bytes.least, " to ", bytes.most, " bytes");
  return !is_tuned() ? text
                     : str(text, ", tuned for the size class '", size_class_names[size_class], "'");
}

}  // namespace stride0
