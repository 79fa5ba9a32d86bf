#include "runtime/plan/dispatch.h"

#include <climits>

#include "runtime/gpu/geometry.h"
#include "runtime/integers.h"
#include "runtime/machine.h"
#include "runtime/plan/launch.h"
#include "runtime/plan/solve.h"
#include "runtime/plan/sort.h"
#include "runtime/plan/tiles.h"

namespace stride0::runtime {
namespace {

bool matches(Access wanted, Access found) {
  const bool along = wanted.along == Along::DenseOrExpands
                         ? found.along == Along::Dense || found.along == Along::Expands
                         : wanted.along == Along::Any || wanted.along == found.along;
  // That of a transposed operand is about another axis.
  const bool same_axis = (wanted.along == Along::Transposed) == (found.along == Along::Transposed);
  return along && (wanted.across == Across::Any || (same_axis && wanted.across == found.across));
}

/// Whether the last vector of a row, or a reduction's last rows, repeat little of the work before
/// them.
bool is_snug(const stride0_variant& variant, const Step& step) {
  const int64_t extent = step.extents[step.reduction.axes];
  const int64_t unit = step.reduction.axes > 0 ? variant.needs.rows : variant.needs.columns;
  return 5 * (round_up(extent, unit) - extent) <= extent;
}

bool has_its_cell(const stride0_variant& variant, const Step& step) {
  const int axes = variant.serves.exact_axes;
  for (int axis = 0; axis + 1 < axes; ++axis)
    if (step.extents[axis] != least_extent(variant, axis)) return false;
  const int32_t* wanted = variant.serves.strides;
  for (const Operand& operand : step.all())
    for (int axis = 0; axis < axes; ++axis, ++wanted)
      if (*wanted != any_stride && int64_t{*wanted} * operand.bytes != operand.strides[axis])
        return false;
  return true;
}

bool is_meant_for(const stride0_variant& variant, const Step& step) {
  const auto& serves = variant.serves;
  const Pattern& pattern = step.pattern;
  return std::equal(serves.access, serves.access + step.operand_count(), pattern.access, matches) &&
         pattern.inner >= serves.least_inner &&
         (serves.most_inner == 0 || pattern.inner <= serves.most_inner) &&
         (!serves.snug || variant.grid.form != GridForm::None || is_snug(variant, step)) &&
         has_its_cell(variant, step) &&
         (serves.most_axes == 0 || pattern.axes <= serves.most_axes) &&
         (serves.size_class == AnySize || serves.size_class == pattern.size_class) &&
         (serves.most_bytes == 0 ||
          (step.bytes_touched >= serves.least_bytes && step.bytes_touched <= serves.most_bytes));
}

/// Whether the axis has `least` positions, and a tile can take what remains of it too.
bool holds(const Step& step, int axis, int64_t least) {
  return least == 1 || (step.extents[axis] >= least && reachable(step, axis) >= 2 * least);
}

}  // namespace

bool suits(const stride0_variant& variant, const Step& step, const DLTensor* const* tensors) {
  const auto& needs = variant.needs;
  if (step.multiplies() != (needs.path == Panels) || !is_meant_for(variant, step)) return false;
  if (variant.grid.form != GridForm::None) return suits_grid(variant, step, tensors);
  if (step.reduction.axes > 0 || step.multiplies()) return true;
  return needs.path == Blocks || (holds(step, 0, needs.columns) && holds(step, 1, needs.rows) &&
                                  holds(step, 2, needs.planes));
}

void choose_launch(Planner& planner, Step& step, int threads) {
  const Request& request = planner.request;
  const int axes = std::max(step.rank, max_kernel_rank);
  step.tiling.extents = planner.keep<int64_t>(axes).data();
  step.tiling.counts = planner.keep<int64_t>(axes).data();
  if (step.kernel->counts && step.elements > INT_MAX)
    planner.stop(fail(Refused, "an iota may have at most %d elements along its axis", INT_MAX));
  for (const stride0_variant& variant :
       std::span(step.kernel->variants, step.kernel->variant_count)) {
    if (variant.serves.least_cpu > machine().level || !suits(variant, step, request.tensors))
      continue;
    step.variant = &variant;
    if (request.function->device != nullptr) {
      if (cut_into_launches(planner, step)) return;
      continue;
    }
    if (step.kind == StageKind::Solve) return launch_solve(planner, step, threads);
    if (step.kind == StageKind::Sort) return launch_sort(planner, step, threads);
    if (step.reduction.axes > 0 || step.kind == StageKind::Routine) return;
    if (launch_on_cpu(step, threads)) return;
  }
  planner.stop(fail(
      Refused, "this library was built for a processor with instructions that this one lacks"));
}

}  // namespace stride0::runtime
