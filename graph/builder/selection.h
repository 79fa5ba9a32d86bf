// Proves that a reduction is an argmax or the like, which may be computed in parts.
#pragma once

#include "graph/builder/builder.h"

namespace stride0 {

/// Whether each element is its own position along `axis`.
bool counts_along(const Builder& builder, Value value, int64_t axis);

/// Whether a body on two pairs (value, index) always gives one of them, and is associative when
/// the indices ascend. The first pair of three may have any index, since it may be the start.
bool is_selection(const ScalarFunction& body);

}  // namespace stride0
