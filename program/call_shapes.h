// A call without its data, and its text.
#pragma once

#include "graph/tensor.h"

namespace stride0 {

/// One argument of a call, without its data, unless that gives extents.
struct ArgumentShape {
  Shape shape;
  std::optional<std::vector<int64_t>> values;
  friend auto operator<=>(const ArgumentShape&, const ArgumentShape&) = default;
};
using CallShapes = std::vector<ArgumentShape>;

/// As --shapes takes it: "64x768,768", "scalar", "=4096", "=[7,2,19]".
std::string to_string(const CallShapes& shapes);
CallShapes parse_shapes(std::string_view text);

}  // namespace stride0
