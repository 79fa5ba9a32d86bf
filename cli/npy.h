// NumPy's .npy files.
#pragma once

#include "graph/tensor.h"

namespace stride0 {

/// Any version, byte order and memory order. `name` is for messages.
Tensor parse_npy(std::string_view contents, const std::string& name);
/// The tensor's bytes follow this.
std::string npy_header(const Tensor& tensor);

}  // namespace stride0
