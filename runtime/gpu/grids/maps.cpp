// The launches of a single map.
#include <algorithm>

#include "runtime/gpu/launcher.h"
#include "runtime/integers.h"

namespace stride0::runtime {
namespace {

bool suits(const stride0_variant& variant, const Step& step, const DLTensor* const* tensors) {
  const stride0_grid& grid = variant.grid;
  if (step.extents[0] < variant.needs.columns || step.extents[1] < variant.needs.rows) return false;
  if (grid.wide == 0) return true;
  if (grid.flat ? step.elements < grid.vector : step.extents[0] % grid.vector != 0) return false;
  if (grid.form != GridForm::Tiles) return allows_wide_accesses(variant, step, 0, tensors);
  for (int i = 0; i < step.operand_count(); ++i) {
    const Operand& operand = step.operands[i];
    const int axis = step.pattern.access[i].along == Along::Transposed ? 1 : 0;
    if ((grid.wide >> i & 1) != 0 &&
        (step.extents[axis] % grid.vector != 0 ||
         !takes_vectors(step, operand, axis, grid.vector, operand.bytes, tensors)))
      return false;
  }
  return true;
}

void launch_elements(Launcher& launcher) {
  const stride0_grid& grid = launcher.grid;
  GridCall& call = launcher.call;
  const int rank = launcher.step.variant->needs.rank;
  call.first = launcher.tile.first_column();
  std::copy_n(launcher.tile.extents, 2, call.extents);
  call.count =
      launcher.describe_axes(AxisList::range(0, std::min(launcher.step.rank, rank)), 0, rank);
  launcher.launch(divide_up(call.count / grid.vector, int64_t{grid.threads} * grid.unroll),
                  grid.threads);
}

/// The index has a position for each tile.
void launch_tiles(Launcher& launcher) {
  const Step& step = launcher.step;
  GridCall& call = launcher.call;
  const auto& needs = step.variant->needs;
  const int rank = std::min(step.rank, needs.rank);
  const int64_t sides[max_kernel_rank] = {needs.columns, needs.rows, 1, 1, 1, 1};
  int64_t tiles[max_kernel_rank];
  std::ranges::transform(sides, List(launcher.tile.extents, max_kernel_rank), tiles,
                         [](int64_t side, int64_t extent) { return divide_up(extent, side); });
  std::copy_n(launcher.tile.extents, 2, call.extents);
  for (int i = 0; i < step.operand_count(); ++i) {
    const Operand& operand = step.operands[i];
    int64_t reach = 0;
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t stride = operand.strides[axis] / operand.bytes;
      if (axis < 2) call.operands[i].terms[max_kernel_rank + axis] = stride;
      call.operands[i].terms[axis] = stride * sides[axis] - reach;
      reach = stride * sides[axis] * tiles[axis];
    }
  }
  call.count = launcher.describe_spans({tiles, size_t(rank)}, 0, max_kernel_rank);
  launcher.launch(call.count, launcher.grid.threads);
}

}  // namespace

const GridRules element_rules = {suits, nullptr, launch_elements};
const GridRules tile_rules = {suits, nullptr, launch_tiles};

}  // namespace stride0::runtime
