// A call without its data, and its text.
#pragma once

#include "graph/ir/tensor.h"

namespace stride0 {

/// One tensor of a call, without its data, unless that gives extents.
struct ArgumentShape {
  Shape shape;
  std::optional<std::vector<int64_t>> values;
  Shape strides;  // in elements; empty: row-major
  bool is_result = false;
  std::optional<double> real;  // the value of a float, for made-up data
  friend auto operator<=>(const ArgumentShape&, const ArgumentShape&) = default;
};
/// The arguments, and then either all the results or none, which means row-major ones.
using CallShapes = std::vector<ArgumentShape>;

/// As --shapes takes it: "64x768,768", "scalar", "=4096", "=[7,2,19]", "=0.01", "64x768/1x64",
/// "out=64".
std::string to_string(const CallShapes& shapes);
CallShapes parse_shapes(std::string_view text);

}  // namespace stride0
