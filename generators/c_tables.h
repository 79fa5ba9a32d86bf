// Functions' tables (runtime/abi/tables.h) as C. Text from a module is always escaped here.
#pragma once

#include "generators/build.h"

namespace stride0 {

struct LibraryFunction {
  std::string name;  // an identifier, without the library's prefix
  Build build;
};

/// Defines `static const stride0_function function0`, `function1`, ... The assembler takes their
/// constants from the files `constants0`, `constants1`, ...
std::string c_tables(const std::vector<LibraryFunction>& functions);

}  // namespace stride0
