// One variant of a kernel, or any Halide module, to an object file.
#pragma once

#include "schedules/variant.h"
#include "support/system.h"

namespace Halide {
class Module;
}  // namespace Halide

namespace stride0 {

/// The same for the same code. It names the entry point.
std::string symbol_of(const Kernel& kernel, const Variant& variant);

void compile_variant(const Kernel& kernel, const Variant& variant, const Path& object);

/// Its functions probe the stack and start on cache lines. With STRIDE0_DUMP set to a folder, also
/// writes the lowered code and assembly there, under the module's name. For `kernel`, see
/// object_code.
void emit_object(const Halide::Module& module, const Path& object, std::string_view kernel);

}  // namespace stride0
