// The parts that an elementwise kernel's code is made from, where a family writes its own loads and
// shuffles. It takes the same buffers as a Halide pipeline.
#pragma once

#include "lowering/emit/kernel_code.h"

namespace stride0 {

class MapCode : public KernelCode {
 public:
  /// An element's index in each operand.
  using Place = std::vector<Expr>;

  MapCode(const Kernel& kernel, const Halide::Target& target, int rank);
  [[nodiscard]] const std::vector<Halide::Argument>& arguments() const { return arguments_; }
  [[nodiscard]] const Kernel& kernel() const { return kernel_; }

  [[nodiscard]] const Expr& extent(int axis) const { return extents_[axis]; }
  [[nodiscard]] const Expr& stride(size_t operand, int axis) const {
    return strides_[operand][axis];
  }
  void fix_stride(size_t operand, int axis, int stride) {
    strides_[operand][axis] = index_of(stride);
  }
  void fix_extent(int axis, int extent) { extents_[axis] = index_of(extent); }
  Place moved(Place place, int axis, const Expr& distance);

  /// Loops over the axes from `first` outwards.
  void for_axes_from(int first, const std::function<void(const Place&)>& body);
  /// Takes `length` positions at a time from `begin` to the axis's end. The last turn steps back to
  /// fit.
  void cover(int axis, const Expr& begin, int length, const std::function<void(const Expr&)>& body);

  /// Of an element, counted in elements from address 0.
  [[nodiscard]] Expr position_in_memory(size_t operand, const Expr& index) const;
  [[nodiscard]] Expr read(size_t input, const Expr& index, int lanes) const;
  /// `operand` counts the inputs too.
  void write(size_t operand, const Expr& index, const Expr& value);
  Vectors results(const Vectors& inputs, int lanes);

 private:
  const Kernel& kernel_;
  std::vector<Halide::Argument> arguments_;
  std::vector<Expr> addresses_;
  std::vector<Expr> extents_;
  std::vector<std::vector<Expr>> strides_;
};

}  // namespace stride0
