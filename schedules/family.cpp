#include "schedules/family.h"

#include <algorithm>

#include "runtime/machine.h"
#include "support/error.h"

namespace stride0 {

int Problem::lanes() const {
  int widest = 1;
  for (const ScalarFunction* function : {&kernel.lead().map, &kernel.lead().body}) {
    for (const Scalar& scalar : function->scalars) {
      const Element part = part_of(scalar.element);
      const bool computed_as_f32 = is(part, Floating) && scalar.kind == Scalar::Apply;
      widest = std::max({widest, bytes_of(part), computed_as_f32 ? 4 : 1});
    }
  }
  return target.vector_bytes / widest;
}

bool Problem::varies_along_a_row(std::span<const int> scalars) const {
  std::vector<bool> varies;
  for (const Scalar& scalar : kernel.map().scalars) {
    const bool reads = scalar.kind == Scalar::Load || scalar.kind == Scalar::Lookup;
    varies.push_back(
        (reads && pattern.access[scalar.payload].along != Along::Expands) ||
        std::ranges::any_of(scalar.operands, [&](int i) { return i >= 0 && varies[i]; }));
  }
  return std::ranges::any_of(scalars, [&](int scalar) { return varies[scalar]; });
}

Pattern Problem::anything(const Kernel& kernel) {
  return {Accesses(kernel.operands().size(), {Along::Strided, Across::Apart}), 1,
          runtime::max_kernel_rank};
}

bool Problem::widens_every_third_byte() const {
  if (target.vector_bytes != 32 || lanes() != 8) return false;
  for (size_t i = 0; i < kernel.inputs.size(); ++i)
    if (pattern.access[i].along == Along::Stride3 && bytes_of(kernel.inputs[i]) == 1) return true;
  return false;
}

bool Problem::divides_integers() const {
  return std::ranges::any_of(kernel.map().scalars, [&](const Scalar& scalar) {
    return scalar.kind == Scalar::Apply &&
           (scalar.op == Op::Divide || scalar.op == Op::Remainder) &&
           !is(scalar.element, Inexact) &&
           kernel.map().scalars[scalar.operands[1]].kind != Scalar::Constant;
  });
}

Accesses Problem::any_rows() const {
  Accesses access = pattern.access;
  for (Access& operand : access) operand.across = Across::Any;
  return access;
}

bool Problem::fits_strips(int columns, int rows) const {
  constexpr int most_bytes = 32 << 10;  // a call must fit a stack of 64 KiB
  int bytes = 0;
  for (size_t i = 0; i < kernel.inputs.size(); ++i)
    if (pattern.access[i].along == Along::Transposed)
      bytes += columns * rows * bytes_of(kernel.inputs[i]);
  return row_holds(columns) && bytes <= most_bytes;
}

Accesses Problem::any_rows_but_shared_strips() const {
  Accesses access = any_rows();
  if (std::ranges::count(pattern.access, Access{Along::Transposed, Across::Apart}) == 0)
    for (Access& operand : access)
      if (operand.along == Along::Transposed) operand.across = Across::Repeats;
  return access;
}

std::span<const Family* const> families() {
  static const Family* const all[] = {
      &cells_family(),      &squares_family(),        &tiles_family(),
      &short_rows_family(), &rows_family(),           &aligned_rows_family(),
      &blocks_family(),     &shared_tiles_family(),   &grid_family(),
      &lanes_family(),      &columns_family(),        &row_teams_family(),
      &long_rows_family(),  &column_teams_family(),   &product_tiles_family(),
      &scan_family(),       &sequence_family(),       &steps_family(),
      &atomics_family(),    &sorted_scatter_family(), &owners_family(),
      &merge_sort_family(), &elimination_family(),    &halo_tiles_family(),
      &pieces_family(),     &block_routine_family(),  &routine_family(),
      &panels_family()};
  return all;
}

const Family& first_family(const Problem& problem) {
  return **std::ranges::find_if(families(),
                                [&](const Family* family) { return family->suits(problem); });
}

const Family& family_named(std::string_view name) {
  const auto found = std::ranges::find(families(), name, &Family::name);
  if (found == families().end())
    throw UsageError(
        str("'", name, "' is not a schedule family; they are ",
            join(families(), ", ", [](const Family* family) { return family->name(); })));
  return **found;
}

std::vector<Schedule> search_space(const Problem& problem, runtime::SizeClass size) {
  std::vector<Schedule> space;
  for (const Family* const family : families()) {
    if (!family->suits(problem)) continue;
    std::vector<Knob> knobs = family->knobs(problem);
    std::ranges::copy(launch_knobs(problem, *family, size), std::back_inserter(knobs));
    std::vector<Schedule> own = {family->start(problem)};
    for (const auto& [member, values] : knobs) {
      for (const Schedule& base : std::vector(own))
        for (const int value : values)
          if (value != base.*member) own.emplace_back(base).*member = value;
    }
    std::ranges::copy_if(own, std::back_inserter(space), [&](const Schedule& schedule) {
      const auto stream = static_cast<runtime::Streaming>(schedule.stream);
      const bool idle_block = schedule.block_bytes != 0 && stream < runtime::Streaming::Paced &&
                              family != &blocks_family() && !family->reduces();
      return family->allows(problem, schedule) && !idle_block &&
             (schedule.threads_from_ns == 0 || schedule.threads == runtime::Automatic) &&
             (schedule.task_kib == 0 || schedule.threads != runtime::Off);
    });
  }
  return space;
}

bool is_valid(const Problem& problem, const Schedule& schedule) {
  // A stored pattern has no cell, and a schedule that needs one names it.
  Problem own = problem;
  if (!own.pattern.cell.exists()) own.pattern.cell = schedule.cell;
  const std::vector<Schedule> space = search_space(own, runtime::Tiny);
  return std::ranges::count(space, schedule.code_only(), &Schedule::code_only) > 0;
}

}  // namespace stride0
