// Whether a reduction is a product (runtime/abi/product_call.h), and which of its axes are the rows
// and the columns.
#pragma once

#include "runtime/plan/planner.h"

namespace stride0::runtime {

/// One of a reduction's domain.
struct Axis {
  int64_t extent;
  int64_t strides[max_operands];
  bool is_segment;  // reduced in the end, but kept by this step
};

int64_t positions(std::span<const Axis> axes);

/// All axes are innermost first.
struct ProductNest {
  ProductSides sides;
  std::span<Axis> columns;
  std::span<Axis> rows;
  std::span<Axis> others;
};

ProductNest as_a_product(Planner& planner, const stride0_kernel& kernel,
                         std::span<const Operand> operands, std::span<const Axis> reduced,
                         std::span<const Axis> kept);

/// Of an operand of the variant's code.
Access access_in_product(const stride0_kernel& kernel, ProductSides sides, int place);

}  // namespace stride0::runtime
