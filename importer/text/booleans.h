// MLIR up to 22 writes a long tensor of i1 in hexadecimal with a bit for each element. Later ones,
// such as JAX's, give each a byte.
#pragma once

#include <string>

namespace stride0 {

/// Rewrites the later form as the earlier. Every other token keeps its line and column.
void pack_booleans(std::string& text);

}  // namespace stride0
