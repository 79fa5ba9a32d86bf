// Types of tensors, and row-major tensors in memory.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/ir/element.h"

namespace stride0 {

using std::int64_t;
using Shape = std::vector<int64_t>;

constexpr int64_t dynamic_extent = -1;

struct TensorType {
  Element element = Element::F32;
  std::optional<Shape> extents;  // none: unranked
};

/// As MLIR prints it.
std::string to_string(const TensorType& type);
/// "64x768", or "scalar".
std::string to_string(const Shape& shape);

/// Copies share their elements.
class Tensor {
 public:
  /// Uninitialised. Refuses a size beyond the limit.
  Tensor(Element element, Shape shape);
  static Tensor of_integers(Element element, Shape shape, std::span<const int64_t> values);

  [[nodiscard]] Element element() const { return element_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] std::span<char> bytes() const {
    return {data_.get(), static_cast<size_t>(count_ * bytes_of(element_))};
  }

  [[nodiscard]] Bits at(int64_t index) const;
  void set(int64_t index, Bits value) const;

 private:
  Element element_;
  Shape shape_;
  int64_t count_ = 1;
  std::shared_ptr<char> data_;
};

std::string describe(Element element, Bits value);

/// Equal bits, any NaN being equal to any other. With a `scale`, floats may differ by what the
/// errors of a few math functions can add up to in `b`, or in a number of that size if it is
/// larger.
bool agree(Element element, Bits a, Bits b, std::optional<double> scale = std::nullopt);
/// The median size of those that are finite and not zero, as a scale for `agree`.
double usual_size(Element element, std::span<const Bits> values);

}  // namespace stride0
