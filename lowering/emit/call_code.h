// Code for the CPU. It takes a KernelCall (runtime/abi/kernel_call.h), and then its transfers.
#pragma once

#include "lowering/emit/kernel_code.h"
#include "runtime/abi/kernel_call.h"

namespace stride0 {

class CallCode : public KernelCode {
 public:
  CallCode(const Kernel& kernel, const Halide::Target& target, int rank);

  static std::vector<Halide::Argument> arguments();

  [[nodiscard]] const Kernel& kernel() const { return kernel_; }
  [[nodiscard]] const Expr& extent(int axis) const { return extents_[axis]; }
  /// In elements.
  [[nodiscard]] const Expr& stride(size_t operand, int axis) const {
    return strides_[operand][axis];
  }
  void fix_stride(size_t operand, int axis, int stride) {
    strides_[operand][axis] = index_of(stride);
  }
  void fix_extent(int axis, int extent) { extents_[axis] = index_of(extent); }
  /// Of an element, counted in elements from address 0.
  [[nodiscard]] Expr position_in_memory(size_t operand, const Expr& index) const;

  /// Runs a lowered Halide pipeline on the operands. With `interleaves`, its one output holds all.
  void run_pipeline(const Halide::Module& pipeline, bool interleaves);

 protected:
  [[nodiscard]] int rank() const { return static_cast<int>(extents_.size()); }
  /// A member of the call.
  Expr word(size_t offset);
  static Expr in_elements(const Expr& bytes, Element type);

 private:
  const Kernel& kernel_;
  std::vector<Expr> addresses_;
  std::vector<Expr> extents_;
  std::vector<std::vector<Expr>> strides_;
};

}  // namespace stride0
