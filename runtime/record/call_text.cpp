#include "runtime/record/call_text.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "runtime/integers.h"
#include "runtime/plan/plan.h"

namespace stride0::runtime {
namespace {

bool is_row_major(const DLTensor& tensor) {
  if (tensor.strides == nullptr || count_elements(tensor.shape, tensor.ndim) == 0) return true;
  int64_t dense = 1;
  for (int axis = tensor.ndim; axis-- > 0; dense *= tensor.shape[axis])
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != dense) return false;
  return true;
}

}  // namespace

void CallText::add(std::string_view part) {
  is_spoiled_ |= part.size() > sizeof text_ - size_;
  if (is_spoiled_) return;
  std::ranges::copy(part, text_ + size_);
  size_ += part.size();
}

void CallText::add(int64_t number) {
  char digits[24];
  std::snprintf(digits, sizeof digits, "%" PRId64, number);
  add(digits);
}

void CallText::add_shape(const DLTensor& tensor) {
  if (tensor.ndim == 0) add("scalar");
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    if (axis > 0) add("x");
    add(tensor.shape[axis]);
  }
  if (is_row_major(tensor)) return;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    add(axis == 0 ? "/" : "x");
    add(tensor.shape[axis] > 1 ? tensor.strides[axis] : 0);
  }
}

void CallText::add_values(const DLTensor& tensor) {
  is_spoiled_ |= tensor.ndim > 1 || tensor.data == nullptr;
  const bool is_list = tensor.ndim == 1;
  const int bytes = bytes_for_bits(tensor.dtype.bits);
  const int64_t stride = is_list && tensor.strides != nullptr ? tensor.strides[0] : 1;
  const Arithmetic extend{IntegerOp::Convert,
                          tensor.dtype.code == kDLBool ? uint8_t{1} : tensor.dtype.bits,
                          tensor.dtype.code == kDLInt};
  add(is_list ? "=[" : "=");
  for (int64_t at = 0; at < (is_list ? tensor.shape[0] : 1) && !is_spoiled_; ++at) {
    int64_t value = 0;
    std::memcpy(&value, first_element(tensor) + at * stride * bytes, bytes);
    if (at > 0) add(",");
    add(extend(value, 0, 0));
  }
  if (is_list) add("]");
}

std::string_view CallText::spell(const stride0_function& function, const DLTensor* const* tensors) {
  size_ = 0;
  is_spoiled_ = false;
  add(function.id);
  add("\t");
  const std::span results(tensors + function.arguments, function.results);
  const bool shows_results =
      !std::ranges::all_of(results, [](const DLTensor* own) { return is_row_major(*own); });
  const int count = function.arguments + (shows_results ? function.results : 0);
  if (count == 0) add("-");
  for (int i = 0; i < count; ++i) {
    if (i > 0) add(",");
    if (i >= function.arguments) add("out=");
    function.parameters[i].gives_extents != 0 ? add_values(*tensors[i]) : add_shape(*tensors[i]);
  }
  add("\t");
  for (const char* letter = function.name; *letter != '\0'; ++letter)
    add({static_cast<unsigned char>(*letter) <= ' ' ? "_" : letter, 1});
  return {text_, is_spoiled_ ? 0 : size_};
}

}  // namespace stride0::runtime
