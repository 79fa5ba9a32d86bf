// Fills in the calls of one tile of a step, and launches them.
#pragma once

#include <bit>

#include "runtime/cpu/tile_cursor.h"
#include "runtime/gpu/device.h"
#include "runtime/gpu/grid_call.h"
#include "runtime/plan/planner.h"

namespace stride0::runtime {

struct Launch {
  GridText text;
  std::uint32_t blocks;
  std::uint32_t threads;
  /// A kernel that can use spare shared memory wants up to so many blocks of it.
  bool takes_spare_memory;
  std::uint32_t spare_blocks;
  std::uint32_t spare_block_bytes;
  int operands;
  size_t bytes;  // of the call
  union {
    GridCall call;
    char room[most_call_bytes];
  };
};

/// A launch with fewer blocks leaves a large GPU partly idle.
constexpr int64_t plenty_of_blocks = 100;

inline int64_t power_of_two_from(int64_t least) { return int64_t(std::bit_ceil(uint64_t(least))); }
inline int64_t power_of_two_up_to(int64_t most) { return int64_t(std::bit_floor(uint64_t(most))); }
Divisor divisor_for(int64_t number);

/// Some axes of a step, innermost first.
struct AxisList {
  int numbers[max_kernel_rank];
  int count = 0;

  static AxisList range(int first, int count);
  void add(int axis) { numbers[count++] = axis; }
};

class Launcher {
 public:
  Launcher(const Plan& plan, const Step& step, const TileCursor& tile, const Addresses& addresses,
           const stride0_device& device, DeviceSession& session);

  /// Writes the divisors and terms of an index over some of the tile's axes, at `slot` and the
  /// `room - 1` places after it. Gives the number of positions.
  int64_t describe_axes(const AxisList& axes, int slot, int room);
  /// Only the divisors, of an index over these extents.
  int64_t describe_spans(List extents, int slot, int room);
  /// Only the terms of one operand.
  void describe_terms(int operand, const AxisList& axes, int slot, int room);
  void add_word(int64_t word);
  void want_spare_memory(int64_t blocks, int64_t block_bytes);

  void launch(int64_t blocks, int64_t threads, int pass = 0);

  const Step& step;
  const TileCursor& tile;
  const Addresses& addresses;
  const stride0_grid& grid;
  GridCall& call;

 private:
  const stride0_device& device_;
  DeviceSession& session_;
  GridText texts_[most_passes];
  Launch launch_;
};

/// How the kernels of one form take a step. Each may be null but the last.
struct GridRules {
  /// `tensors` is as for suits_grid.
  bool (*suits)(const stride0_variant& variant, const Step& step, const DLTensor* const* tensors);
  /// For its largest tile.
  int64_t (*work_bytes)(const Step& step);
  void (*launch)(Launcher& launcher);
};

/// Whether each of the operand's vectors lies in one stretch along the axes from `first` on, and
/// starts at an aligned address. `bytes` are those of an element.
bool takes_vectors(const Step& step, const Operand& operand, int first, int vector, int64_t bytes,
                   const DLTensor* const* tensors);
/// The same for all that the variant accesses so.
bool allows_wide_accesses(const stride0_variant& variant, const Step& step, int first,
                          const DLTensor* const* tensors);

/// Of a reduction or a scan: its kept axes, and then its reduced ones.
void describe_reduced_nest(Launcher& launcher);

extern const GridRules element_rules, tile_rules, row_rules, warp_row_rules, long_row_rules,
    column_rules, sequence_rules, scan_rules, product_rules, owner_rules, sorted_scatter_rules,
    sort_rules, solve_rules, stencil_rules, piece_rules, routine_rules;

}  // namespace stride0::runtime
