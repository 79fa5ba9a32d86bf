// One variant of a kernel to an object file.
#pragma once

#include "schedules/variant.h"
#include "support/system.h"

namespace stride0 {

/// The same for the same code. It names the entry point.
std::string symbol_of(const Kernel& kernel, const Variant& variant);

/// Code for calls within the cache has no transfers, and a suffix says so.
std::string code_name(const std::string& symbol, bool has_transfers);

/// With STRIDE0_DUMP set to a folder, also writes the lowered code and the assembly there.
void compile_variant(const Kernel& kernel, const Variant& variant, const Path& object,
                     bool has_transfers = true);

}  // namespace stride0
