// The spelling that identifies a kernel. Stored databases and recorded calls hold hashes of it, so
// it is a file format: a new kind of kernel may get new words, and no other change is allowed. It
// calls ops and types what MLIR does. What a reader sees is in kernel_words.h.
#pragma once

#include "graph/ir/kernel.h"

namespace stride0 {

/// The same for equal kernels, and only for them.
std::string kernel_key(const Kernel& kernel);

}  // namespace stride0
