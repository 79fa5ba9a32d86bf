// MLIR text or bytecode to graphs.
#pragma once

#include <memory>

#include "graph/ir/graph.h"
#include "support/system.h"

namespace stride0 {

/// One file. As text, it may hold several modules split by `// -----`.
class Module {
 public:
  /// `name` is what messages call the file.
  Module(std::string contents, std::string name);
  /// "-" is standard input.
  static Module read(const Path& path);
  ~Module();
  Module(Module&&) noexcept;
  Module& operator=(Module&&) noexcept;

  /// Refuses a module of the file that does not parse and in which none can be made out.
  [[nodiscard]] std::vector<std::string> public_functions() const;
  /// An empty name means `main`, or else the only public function. What the function does not
  /// reach need not even parse.
  [[nodiscard]] Graph import(const std::string& function = "") const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace stride0
