// Schedule families. Each says which patterns it suits, what its knobs are, what its code needs
// from a call, and how to schedule the Funcs. To add one: a file in families/, and a line in
// family.cpp.
#pragma once

#include "graph/ir/kernel.h"
#include "runtime/abi/tables.h"
#include "schedules/pattern.h"
#include "schedules/schedule.h"
#include "schedules/target.h"

namespace stride0 {

struct KernelFuncs;
class ReductionCode;
class ProductCode;
class GridCode;
class MapCode;

struct Problem {
  const Kernel& kernel;
  Pattern pattern;
  const Target& target;

  /// The elements of the widest type that the kernel computes with that fill a vector.
  [[nodiscard]] int lanes() const;
  [[nodiscard]] bool inputs_among(std::initializer_list<Along> allowed) const {
    return all_among(std::span(pattern.access).first(kernel.inputs.size()), allowed);
  }
  [[nodiscard]] bool outputs_are(Along along) const {
    return all_among(std::span(pattern.access).subspan(kernel.inputs.size()), {along});
  }
  /// Along a row, every input is dense or expands, and every output is dense.
  [[nodiscard]] bool is_plain() const {
    return inputs_among({Along::Expands, Along::Dense}) && outputs_are(Along::Dense);
  }
  /// Whether a row has at least this many elements.
  [[nodiscard]] bool row_holds(int count) const {
    return count <= (pattern.inner == 0 ? runtime::longest_short_row : pattern.inner);
  }
  /// Whether any of the kernel's scalars may differ along a row.
  [[nodiscard]] bool varies_along_a_row(std::span<const int> scalars) const;
  /// Whether it stands for every call.
  [[nodiscard]] bool is_general() const { return all_among(pattern.access, {Along::Strided}); }
  /// The pattern of every call of the kernel.
  static Pattern anything(const Kernel& kernel);
  /// Whether it takes a channel of 3-byte pixels to 32 bits with AVX2, which only `cells` does
  /// well.
  [[nodiscard]] bool widens_every_third_byte() const;
  /// Other than by a constant.
  [[nodiscard]] bool divides_integers() const;
  /// For code that assumes nothing.
  [[nodiscard]] Accesses any_access() const {
    return Accesses(pattern.access.size(), {Along::Any, Across::Any});
  }
  /// The pattern's movements along a row, with any from row to row.
  [[nodiscard]] Accesses any_rows() const;
  /// The same, but transposed operands repeat from plane to plane if all of them do.
  [[nodiscard]] Accesses any_rows_but_shared_strips() const;
  /// Whether a row is that long, and the stack has room for a strip of each transposed input.
  [[nodiscard]] bool fits_strips(int columns, int rows) const;
};

/// What a variant's code assumes. See stride0_variant.
struct Layout {
  Accesses access;
  runtime::Path path = runtime::Direct;
  int rank = 4;
  int columns = 1;
  int rows = 1;
  int planes = 1;
  int inner = 0;     // exactly; 0: any
  int shortest = 0;  // the rows that a reduction takes; 0: no limit
  int longest = 0;
  stride0_grid grid{};
  bool snug =
      false;  // on a GPU: untuned, it leaves the calls that would waste it to other variants
};

class Family {
 public:
  virtual ~Family() = default;
  [[nodiscard]] virtual std::string_view name() const = 0;
  /// For `explain`.
  [[nodiscard]] virtual std::string_view purpose() const = 0;
  [[nodiscard]] virtual bool reduces() const = 0;
  [[nodiscard]] virtual bool writes_statements() const { return false; }
  [[nodiscard]] virtual bool multiplies() const { return false; }
  /// For a kernel of its kind.
  [[nodiscard]] virtual bool applies(const Problem& problem) const = 0;
  [[nodiscard]] bool suits(const Problem& problem) const {
    return reduces() == problem.kernel.reduces() && multiplies() == problem.pattern.is_product() &&
           (writes_statements() || !problem.kernel.needs_statements()) && applies(problem);
  }
  /// The family's best guess.
  [[nodiscard]] virtual Schedule start(const Problem& problem) const = 0;
  [[nodiscard]] virtual std::vector<Knob> knobs(const Problem& problem) const = 0;
  /// Whether a combination of knobs makes sense.
  [[nodiscard]] virtual bool allows(const Problem& /*problem*/,
                                    const Schedule& /*schedule*/) const {
    return true;
  }
  [[nodiscard]] virtual Layout layout(const Problem& problem, const Schedule& schedule) const = 0;
};

/// Schedules the Funcs of an elementwise kernel.
class MapFamily : public Family {
 public:
  [[nodiscard]] bool reduces() const final { return false; }
  virtual void apply(KernelFuncs& funcs, const Schedule& schedule, const Layout& layout) const = 0;
};

/// Writes the loops of an elementwise kernel, with shuffles that no schedule of Funcs can say.
class WrittenFamily : public Family {
 public:
  [[nodiscard]] bool reduces() const final { return false; }
  virtual void write(MapCode& code, const Schedule& schedule, const Layout& layout) const = 0;
};

/// Writes the loops of a reduction or a scan.
class ReductionFamily : public Family {
 public:
  [[nodiscard]] bool reduces() const final { return true; }
  virtual void write(ReductionCode& code, const Schedule& schedule, const Layout& layout) const = 0;
};

/// Writes the tiles of a product, and what packs its inputs.
class ProductFamily : public Family {
 public:
  [[nodiscard]] bool reduces() const final { return true; }
  [[nodiscard]] bool multiplies() const final { return true; }
  virtual void write(ProductCode& code, const Schedule& schedule, const Layout& layout) const = 0;
};

/// Writes what one thread of a GPU kernel does.
class GpuFamily : public Family {
 public:
  /// What a kernel may use without asking the driver for more.
  static constexpr int most_shared_bytes = 48 << 10;

  /// As usual_schedules. For the general pattern, the last of all families takes every call.
  [[nodiscard]] virtual std::vector<Schedule> untuned(const Problem& problem,
                                                      bool /*static_inner*/) const {
    return {start(problem)};
  }
  /// In a block, for any call.
  [[nodiscard]] virtual int most_threads(const Layout& layout) const { return layout.grid.threads; }
  [[nodiscard]] virtual int passes() const { return 1; }
  virtual void write(GridCode& code, const Schedule& schedule, const Layout& layout,
                     int pass) const = 0;
};

const Family& blocks_family();
const Family& rows_family();
const Family& aligned_rows_family();
const Family& short_rows_family();
const Family& cells_family();
const Family& squares_family();
const Family& tiles_family();
const Family& steps_family();
const Family& routine_family();
const Family& lanes_family();
const Family& columns_family();
const Family& panels_family();
const GpuFamily& grid_family();
const GpuFamily& shared_tiles_family();
const GpuFamily& row_teams_family();
const GpuFamily& long_rows_family();
const GpuFamily& column_teams_family();
const GpuFamily& sequence_family();
const GpuFamily& scan_family();
const GpuFamily& product_tiles_family();
const GpuFamily& atomics_family();
const GpuFamily& sorted_scatter_family();
const GpuFamily& owners_family();
const GpuFamily& merge_sort_family();
const GpuFamily& elimination_family();
const GpuFamily& halo_tiles_family();
const GpuFamily& pieces_family();
const GpuFamily& block_routine_family();

std::span<const Family* const> families();
/// The first that suits the problem.
const Family& first_family(const Problem& problem);
/// Throws UsageError.
const Family& family_named(std::string_view name);

/// Threads, task size, streaming stores and block size, where they can matter.
std::vector<Knob> launch_knobs(const Problem& problem, const Family& family,
                               runtime::SizeClass size);

/// Every schedule that the tuner may try.
std::vector<Schedule> search_space(const Problem& problem, runtime::SizeClass size);
/// Whether the schedule's code is one that its family offers for the problem.
bool is_valid(const Problem& problem, const Schedule& schedule);

}  // namespace stride0
