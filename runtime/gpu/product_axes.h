// Whether a GPU takes a matrix product in tiles, and which of its axes are the rows and the
// columns.
#pragma once

#include "runtime/shapes/product_nest.h"

namespace stride0::runtime {

/// As as_a_product. Its first two operands are its factors.
ProductNest as_a_product_on_a_gpu(Planner& planner, const stride0_kernel& kernel,
                                  std::span<const Operand> operands, std::span<const Axis> reduced,
                                  std::span<const Axis> kept);

/// Whether each chain of so many terms should have blocks of its own.
bool gains_from_splitting(const ProductNest& nest, int64_t terms);

/// A factor has Rows or Columns, or Expands if its side is thin. It is Packed if it is dense along
/// its terms, and Apart if it is along its side. Other operands go by the columns.
Access access_in_tiles(const Step& step, int operand);

}  // namespace stride0::runtime
