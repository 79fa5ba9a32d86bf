// Scalar arithmetic of the shape program whose result is known without running it.
#pragma once

#include <span>

#include "program/program.h"
#include "runtime/integers.h"

namespace stride0 {

struct ScalarOperand {
  Register source;
  std::optional<int64_t> value;  // if it is a constant
};

/// The result, if it is a constant: 2 + 3, or x == x.
std::optional<int64_t> fold_to_constant(runtime::Arithmetic op,
                                        std::span<const ScalarOperand> operands);

/// The result, if it is one of the operands: x + 0, or false and x.
std::optional<Register> fold_to_operand(runtime::Arithmetic op,
                                        std::span<const ScalarOperand> operands);

}  // namespace stride0
