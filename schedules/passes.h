// Rewrites of Halide's lowered code, for what its scheduling language cannot say.
#pragma once

namespace Halide {  // NOLINT(readability-identifier-naming)
class Pipeline;
struct Target;
}  // namespace Halide

namespace stride0 {

/// With `aligned`, every dense vector access is known to be aligned to its size, up to 16 bytes.
void add_lowering_passes(Halide::Pipeline& pipeline, const Halide::Target& target, bool aligned);

}  // namespace stride0
