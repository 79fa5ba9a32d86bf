// Pseudo-random arguments, the same on every machine.
#pragma once

#include "program/calls/calls.h"

namespace stride0 {

/// Where the elements of a tensor lie in a stretch of memory.
class Spacing {
 public:
  /// The strides must have passed a call's checks.
  explicit Spacing(const ArgumentShape& tensor);

  /// Of the stretch: the tensor's own shape, unless it has strides.
  [[nodiscard]] const Shape& stored_shape() const { return stored_shape_; }
  /// From a row-major index.
  [[nodiscard]] int64_t place_of(int64_t index) const;

 private:
  Shape shape_;
  Shape strides_;
  Shape stored_shape_;
  int64_t first_ = 0;
};

/// Each argument's stretch of memory.
std::vector<Tensor> make_stored_arguments(const stride0_function& function,
                                          const CallShapes& shapes);
/// The same values, in row-major order.
std::vector<Tensor> make_arguments(const stride0_function& function, const CallShapes& shapes);

}  // namespace stride0
