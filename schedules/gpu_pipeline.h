// GPU schedules for Halide's own generator, whose users want a Halide pipeline. Our libraries get
// their kernels from families/gpu instead.
#pragma once

#include "schedules/family.h"

namespace stride0 {

/// Threads take single elements: Halide's CUDA back end loses the signs of bytes in vectors.
void schedule_gpu_pipeline(KernelFuncs& funcs, const Layout& layout);

}  // namespace stride0
