// Writes a C library: its header, archive and shared object, and files for CMake and pkg-config.
#pragma once

#include "generators/c_tables.h"
#include "support/system.h"

namespace stride0 {

/// The system's C compiler and binary tools for one architecture.
class Toolchain {
 public:
  explicit Toolchain(const Target& target);

  /// One of the files that are installed for this architecture.
  [[nodiscard]] Path installed(const std::string& name) const;
  /// Compiles the functions' variants, their tables and `more_c`, and returns the object files.
  [[nodiscard]] std::vector<std::string> compile(const std::vector<LibraryFunction>& functions,
                                                 const std::string& more_c,
                                                 const Path& folder) const;
  void cc(std::vector<std::string> arguments, const std::vector<std::string>& inputs) const;
  [[nodiscard]] std::string tool(const std::string& name) const { return prefix_ + name; }

 private:
  std::string architecture_;
  std::string prefix_;
};

void write_headers(const std::string& name, const std::vector<LibraryFunction>& functions,
                   const Path& folder);

/// `name` is a C identifier. Nothing in `folder` changes unless all goes well.
void write_library(const std::string& name, const std::vector<LibraryFunction>& functions,
                   const Target& target, const Path& folder);

}  // namespace stride0
