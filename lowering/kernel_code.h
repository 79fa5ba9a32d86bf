// Statements that evaluate kernels on vectors of any width.
#pragma once

#include <map>
#include <span>

#include "graph/kernel.h"
#include "lowering/statements.h"

namespace stride0 {

/// A vector for each input, output or accumulator.
using Vectors = std::vector<Expr>;

class KernelCode : public Statements {
 public:
  explicit KernelCode(const Halide::Target& target) : target_(target) {}
  [[nodiscard]] const Halide::Target& target() const { return target_; }

 protected:
  /// `outputs` are some of the kernel's, and outlive this. If it counts, its position follows
  /// the inputs.
  Vectors evaluate(const Kernel& kernel, std::span<const int> outputs, const Vectors& inputs,
                   int lanes);

 private:
  Halide::Target target_;
  std::map<std::pair<const int*, int>, Vectors> vectorised_;
};

}  // namespace stride0
