// NumPy's .npy files.
#pragma once

#include "graph/ir/tensor.h"

namespace stride0 {

/// Any version, byte order and memory order. `name` is for messages. A file of raw bytes does not
/// say which type they have, and is read as `expected` if NumPy would save that type so.
Tensor parse_npy(std::string_view contents, const std::string& name,
                 std::optional<Element> expected = {});
/// The tensor's bytes follow this.
std::string npy_header(const Tensor& tensor);

}  // namespace stride0
