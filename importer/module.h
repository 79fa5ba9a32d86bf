// MLIR text to graphs.
#pragma once

#include <memory>

#include "graph/graph.h"
#include "support/system.h"

namespace stride0 {

/// The text of one file, which may hold several modules split by `// -----`.
class Module {
 public:
  /// `name` is what messages call the file.
  Module(std::string text, std::string name);
  /// "-" is standard input.
  static Module read(const Path& path);
  ~Module();
  Module(Module&&) noexcept;
  Module& operator=(Module&&) noexcept;

  /// Refuses if any of the file fails to parse.
  [[nodiscard]] std::vector<std::string> public_functions() const;
  /// An empty name means `main`, or else the only public function.
  [[nodiscard]] Graph import(const std::string& function = "") const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace stride0
