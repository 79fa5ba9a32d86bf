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

void add_lowering_passes(Halide::Pipeline& pipeline, const Halide::Target& target);

/// The same for code that was written as statements.
Halide::Internal::Stmt run_lowering_passes(const Halide::Internal::Stmt& code);

/// A function with this before an intrinsic's name takes the address of its operands and their
/// lanes, and returns the address of its result.
constexpr const char* vector_call_prefix = "stride0_vector.";

}  // namespace stride0
