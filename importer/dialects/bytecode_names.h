// The table of op names in MLIR bytecode, which MLIR's reader keeps to itself.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <string>
#include <vector>

namespace stride0 {

/// The ops whose properties are in their own class's encoding, as "dialect.name". A damaged file
/// gives those before the damage.
std::vector<std::string> ops_with_own_encoding(llvm::StringRef bytecode);

}  // namespace stride0
