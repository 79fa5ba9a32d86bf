// The launches of a reduction, or of a region of several over the same rows or columns.
#include <algorithm>

#include "runtime/abi/reduction_order.h"
#include "runtime/gpu/launcher.h"
#include "runtime/integers.h"
#include "runtime/shapes/reduction_nest.h"

namespace stride0::runtime {
namespace {

constexpr int64_t run_length = 1 << usual_run_shift;

bool suits_rows(const stride0_variant& variant, const Step& step, const DLTensor* const* tensors) {
  const stride0_grid& grid = variant.grid;
  // A block is too much for a short row, unless no other code takes it.
  const bool is_long = step.reduction.part != 0;
  if (grid.form == GridForm::LongRows ? !is_long && variant.serves.snug : is_long) return false;
  return grid.wide == 0 ||
         (step.extents[0] % grid.vector == 0 && step.reduction.part % grid.vector == 0 &&
          allows_wide_accesses(variant, step, 0, tensors));
}

bool suits_columns(const stride0_variant& variant, const Step& step,
                   const DLTensor* const* tensors) {
  const int kept = step.reduction.axes;
  return variant.grid.wide == 0 || (step.extents[kept] % variant.grid.vector == 0 &&
                                    allows_wide_accesses(variant, step, kept, tensors));
}

void launch_rows(Launcher& launcher) {
  GridCall& call = launcher.call;
  describe_reduced_nest(launcher);
  call.across =
      std::min<int64_t>(power_of_two_up_to(call.length), most_lanes) / launcher.grid.vector;
  call.teams = launcher.grid.threads / call.across;
  launcher.launch(divide_up(call.count, call.teams), launcher.grid.threads);
}

/// A team has a warp for each run of a segment's lanes.
void describe_warps(GridCall& call, int64_t segment, int64_t threads, int64_t segments) {
  call.runs = std::max<int64_t>(divide_up(segment / most_lanes, run_length), 1);
  call.by_runs = divisor_for(call.runs);
  call.teams = std::clamp<int64_t>(threads / warp_threads / call.runs, 1, segments);
}

void launch_warp_rows(Launcher& launcher) {
  GridCall& call = launcher.call;
  describe_reduced_nest(launcher);
  describe_warps(call, call.length, launcher.grid.threads, call.count);
  launcher.launch(divide_up(call.count, call.teams),
                  int64_t{call.teams} * call.runs * warp_threads);
}

void launch_long_rows(Launcher& launcher) {
  GridCall& call = launcher.call;
  const ReductionPlan& reduction = launcher.step.reduction;
  describe_reduced_nest(launcher);
  GridCall::Parts& parts = call.parts;
  parts.period = call.length;
  parts.periods = std::max<int64_t>(reduction.periods, 1);
  parts.length = reduction.part != 0 ? reduction.part : call.length;
  parts.in_a_period = divide_up(parts.period, parts.length);
  parts.by_period = divisor_for(parts.in_a_period);
  parts.count = parts.periods * parts.in_a_period;
  describe_warps(call, parts.length, launcher.grid.threads, parts.count);
  // So that the last chunk is no emptier than it must be.
  call.blocks = divide_up(parts.count, call.teams);
  call.teams = divide_up(parts.count, call.blocks);
  const int64_t threads = int64_t{call.teams} * call.runs * warp_threads;
  launcher.want_spare_memory(call.blocks > 1 ? call.blocks : 0, threads * launcher.grid.held_bytes);
  launcher.launch(call.count / parts.periods, threads);
}

void launch_columns(Launcher& launcher) {
  GridCall& call = launcher.call;
  const Step& step = launcher.step;
  describe_reduced_nest(launcher);
  const int64_t vectors = call.count / launcher.grid.vector;
  const int64_t part = step.reduction.part != 0 ? step.reduction.part : call.length;
  call.runs = divide_up(part, run_length);
  call.across = std::min(power_of_two_up_to(launcher.grid.threads / call.runs), vectors);
  call.blocks = divide_up(vectors, call.across);
  call.part_stride = step.elements / call.length;
  call.by_across = divisor_for(call.across);
  call.by_blocks = divisor_for(call.blocks);
  launcher.launch(call.blocks * divide_up(call.length, part), int64_t{call.across} * call.runs);
}

/// A block's tile is as long as the columns, or else has enough of them for whole cache sectors.
void launch_sequence(Launcher& launcher) {
  GridCall& call = launcher.call;
  const stride0_grid& grid = launcher.grid;
  describe_reduced_nest(launcher);
  const int64_t tile = int64_t{grid.threads} * grid.unroll;
  const int64_t columns = std::max(
      {tile / power_of_two_from(call.length),
       std::min<int64_t>(power_of_two_from(call.count / (2 * plenty_of_blocks)), warp_threads),
       std::min<int64_t>(power_of_two_from(call.count), 8)});
  call.across = std::min<int64_t>(columns, grid.threads);
  launcher.launch(divide_up(call.count, call.across), grid.threads);
}

}  // namespace

const GridRules row_rules = {suits_rows, nullptr, launch_rows};
const GridRules warp_row_rules = {suits_rows, nullptr, launch_warp_rows};
const GridRules long_row_rules = {suits_rows, nullptr, launch_long_rows};
const GridRules column_rules = {suits_columns, nullptr, launch_columns};
const GridRules sequence_rules = {nullptr, nullptr, launch_sequence};

}  // namespace stride0::runtime
