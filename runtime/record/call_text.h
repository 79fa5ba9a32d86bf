// A call as a line of a file of calls spells it.
#pragma once

#include <cstddef>
#include <string_view>

#include "runtime/abi/tables.h"

namespace stride0::runtime {

/// The function's id, the shapes as --shapes takes them, and the function's name, between tabs.
class CallText {
 public:
  /// Empty if the call cannot be spelled, or is too long.
  std::string_view spell(const stride0_function& function, const DLTensor* const* tensors);

 private:
  void add(std::string_view part);
  void add(int64_t number);
  void add_shape(const DLTensor& tensor);
  void add_values(const DLTensor& tensor);

  char text_[32 << 10];
  size_t size_;
  bool is_spoiled_;
};

}  // namespace stride0::runtime
