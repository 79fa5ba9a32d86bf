#include "graph/ir/tensor.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <iomanip>

#include "support/error.h"
#include "support/limits.h"

namespace stride0 {

std::string to_string(const TensorType& type) {
  std::string text = type.extents ? "tensor<" : "tensor<*x";
  for (const int64_t extent : type.extents.value_or(Shape{}))
    text += extent == dynamic_extent ? "?x" : str(extent, "x");
  return str(text, name_of(type.element), ">");
}

std::string to_string(const Shape& shape) { return shape.empty() ? "scalar" : join(shape, "x"); }

Tensor::Tensor(Element element, Shape shape) : element_(element), shape_(std::move(shape)) {
  if (std::ranges::count(shape_, 0) > 0) count_ = 0;
  for (const int64_t extent : shape_)
    if (extent < 0 || __builtin_mul_overflow(count_, extent, &count_) ||
        count_ > limits::tensor_bytes / bytes_of(element))
      refuse("a tensor of shape ", to_string(shape_), " is larger than the limit of ",
             limits::tensor_bytes >> 30, " GiB");
  constexpr size_t huge_page = 2 << 20;
  const size_t size = bytes().size();
  const size_t alignment = size >= 2 * huge_page ? huge_page : 64;
  // Timings would not carry over if all large tensors met the cache's sets in step.
  static std::atomic<size_t> made;
  const size_t skew = alignment == huge_page ? made++ % 16 * 4096 : 0;
  const size_t whole = ((size + skew) / alignment + 1) * alignment;
  data_ = {static_cast<char*>(std::aligned_alloc(alignment, whole)), std::free};
  if (data_ == nullptr)
    refuse("there is not enough memory for a tensor of shape ", to_string(shape_));
  // As NumPy does, so that timings carry over.
  if (alignment == huge_page) madvise(data_.get(), size + skew, MADV_HUGEPAGE);
  data_ = {data_, data_.get() + skew};
}

Tensor Tensor::of_integers(Element element, Shape shape, std::span<const int64_t> values) {
  Tensor tensor(element, std::move(shape));
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, {encode_integer(element, values[i])});
  return tensor;
}

Bits Tensor::at(int64_t index) const {
  const int part = bytes_of(part_of(element_));
  const char* const address = data_.get() + index * bytes_of(element_);
  Bits value;
  std::memcpy(&value.real, address, part);
  if (is(element_, ComplexKind)) std::memcpy(&value.imaginary, address + part, part);
  if (is_nibble(element_)) value.real = encode_integer(element_, value.real);
  return value;
}

void Tensor::set(int64_t index, Bits value) const {
  const int part = bytes_of(part_of(element_));
  char* const address = data_.get() + index * bytes_of(element_);
  std::memcpy(address, &value.real, part);
  if (is(element_, ComplexKind)) std::memcpy(address + part, &value.imaginary, part);
}

std::string describe(Element element, Bits value) {
  if (is(element, ComplexKind))
    return str("(", describe(part_of(element), {value.real}), ", ",
               describe(part_of(element), {value.imaginary}), ")");
  if (is(element, Floating))
    return str(std::setprecision(element == Element::F64 ? 17 : 9),
               decode_float(element, value.real));
  return is(element, Signed) ? str(decode_integer(element, value.real)) : str(value.real);
}

bool agree(Element element, Bits a, Bits b, std::optional<double> scale) {
  if (a == b || is(element, Logical)) return a == b;
  const Element part = part_of(element);
  const auto parts_agree = [&](std::uint64_t first, std::uint64_t second) {
    const long double x = decode_float(part, first);
    const long double y = decode_float(part, second);
    if (first == second || (std::isnan(x) && std::isnan(y))) return true;
    if (!scale || !std::isfinite(y)) return false;
    const long double steps = bits_of(part) == 8 ? 1 : (bits_of(part) == 16 ? 4 : 256);
    const long double size = std::max<long double>(std::fabs(y), *scale);
    // Among subnormal numbers, the steps get no smaller.
    return std::fabs(x - y) <=
           steps * std::max(std::ldexp(size, -info(part).mantissa), decode_float(part, 1));
  };
  return parts_agree(a.real, b.real) && parts_agree(a.imaginary, b.imaginary);
}

double usual_size(Element element, std::span<const Bits> values) {
  if (is(element, Logical)) return 0;
  std::vector<double> sizes;
  for (const Bits value : values) {
    const Element part = part_of(element);
    const long double size =
        std::hypot(decode_float(part, value.real), decode_float(part, value.imaginary));
    if (std::isfinite(size) && size != 0) sizes.push_back(static_cast<double>(size));
  }
  if (sizes.empty()) return 0;
  const auto middle = sizes.begin() + std::ssize(sizes) / 2;
  std::ranges::nth_element(sizes, middle);
  return *middle;
}

}  // namespace stride0
