// The launch of a matrix product, with what is computed from its results.
#include <algorithm>

#include "runtime/gpu/launcher.h"
#include "runtime/integers.h"
#include "runtime/shapes/reduction_nest.h"

namespace stride0::runtime {
namespace {

constexpr int batch_slot = 2 * most_side_axes;

/// Of one factor.
AxisList side_of(const Step& step, int input) {
  const ProductAxes& product = step.product;
  return product.has_columns(input)
             ? AxisList::range(step.reduction.axes, product.column_axes)
             : AxisList::range(step.reduction.axes + product.column_axes, product.row_axes);
}

int64_t positions_of(const AxisList& axes, const int64_t* extents) {
  int64_t positions = 1;
  for (int i = 0; i < axes.count; ++i) positions *= extents[axes.numbers[i]];
  return positions;
}

/// A variant's code may have its columns on the other side than the step has.
int64_t tile_of(const stride0_variant& variant, int input) {
  const bool has_columns =
      variant.serves.access[0].along == Along::Columns ? input == 0 : input == 1;
  return has_columns ? variant.needs.columns : variant.needs.rows;
}

int64_t chains_of(const Step& step) {
  const ProductAxes& product = step.product;
  return reduction_length(step) / product.period * divide_up(product.period, product.chain);
}

/// Whether it has enough tiles, and most of their work is wanted.
bool is_snug(const stride0_variant& variant, const Step& step) {
  int64_t wanted = chains_of(step);
  int64_t done = round_up(wanted, variant.grid.chains);
  int64_t blocks = step.elements / reduction_length(step);
  for (const int input : {0, 1}) {
    const int64_t positions = positions_of(side_of(step, input), step.extents);
    const int64_t tiles = divide_up(positions, tile_of(variant, input));
    wanted *= positions;
    done *= tiles * tile_of(variant, input);
    blocks = blocks / positions * tiles;
  }
  return 3 * done <= 5 * wanted && (blocks >= plenty_of_blocks || variant.grid.chains > 1);
}

bool suits(const stride0_variant& variant, const Step& step, const DLTensor* const* tensors) {
  if (variant.serves.snug && !is_snug(variant, step)) return false;
  for (int i = 0; i < step.operand_count(); ++i) {
    if ((variant.grid.wide >> i & 1) == 0) continue;
    const Operand& operand = step.operands[i];
    const bool is_factor = i < 2;
    const int vector = is_factor ? 16 / std::max(operand.bytes, 4) : variant.grid.vector;
    const bool is_along_terms = is_factor && variant.serves.access[i].across == Across::Packed;
    const int axis =
        is_along_terms ? 0 : (is_factor ? side_of(step, i).numbers[0] : step.reduction.axes);
    if ((is_along_terms && step.product.chain % vector != 0) || step.extents[axis] % vector != 0 ||
        !takes_vectors(step, operand, axis, vector, operand.bytes, tensors))
      return false;
  }
  return true;
}

void launch(Launcher& launcher) {
  const Step& step = launcher.step;
  const ProductAxes& product = step.product;
  GridCall& call = launcher.call;
  const int first = step.reduction.axes + product.column_axes + product.row_axes;
  int64_t blocks =
      launcher.describe_axes(AxisList::range(first, std::min(step.rank - first, most_batch_axes)),
                             batch_slot, most_batch_axes);
  for (const int input : {0, 1}) {
    GridCall::Side& side = call.sides[input];
    side.positions =
        launcher.describe_axes(side_of(step, input), input * most_side_axes, most_side_axes);
    side.tiles = divide_up(side.positions, tile_of(*step.variant, input));
    side.by_tiles = divisor_for(side.tiles);
    blocks *= side.tiles;
  }
  launcher.describe_spans({step.extents, size_t(step.reduction.axes)}, batch_slot + most_batch_axes,
                          most_reduced_axes);
  for (const int input : {0, 1})
    launcher.describe_terms(input, AxisList::range(0, step.reduction.axes),
                            (1 - input) * most_side_axes, most_reduced_axes);
  GridCall::Parts& chains = call.parts;
  chains.count = chains_of(step);
  chains.length = product.chain;
  chains.period = product.period;
  chains.in_a_period = divide_up(product.period, product.chain);
  chains.by_period = divisor_for(chains.in_a_period);
  launcher.launch(blocks, launcher.grid.threads);
}

}  // namespace

const GridRules product_rules = {suits, nullptr, launch};

}  // namespace stride0::runtime
