// Rewrites of Halide's lowered code, for what its scheduling language cannot say.
#pragma once

namespace Halide {  // NOLINT(readability-identifier-naming)
class Pipeline;
struct Target;
namespace Internal {  // NOLINT(readability-identifier-naming)
struct Stmt;
}  // namespace Internal
}  // namespace Halide

namespace stride0 {

/// With `aligned`, every dense vector access is known to be aligned to its size, up to 16 bytes.
void add_lowering_passes(Halide::Pipeline& pipeline, const Halide::Target& target, bool aligned);

/// The same for code that was written as statements, for the CPU.
Halide::Internal::Stmt run_lowering_passes(const Halide::Internal::Stmt& code);

}  // namespace stride0
