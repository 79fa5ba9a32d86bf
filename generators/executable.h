// A build, callable in this process. It has the tables and the code that a library would have, but
// compiles a variant only when a call needs it.
#pragma once

#include "generators/build.h"
#include "support/system.h"

namespace stride0 {

void require_runnable(const Target& target);

/// Compiles a variant and loads it. The code stays for the life of the process.
using KernelCode = decltype(stride0_variant::code);
KernelCode load_variant(const Kernel& kernel, const Variant& variant);
/// The same from the file that compile_variant has written.
KernelCode load_object(const std::string& symbol, const Path& object, bool has_transfers = true);

class Executable {
 public:
  explicit Executable(Build build);

  [[nodiscard]] const Build& build() const { return build_; }
  [[nodiscard]] const stride0_function& function() const { return tables_.function(); }

  /// Makes stride0_call ready for these arguments and results, and says which variants it will use.
  std::vector<const Variant*> prepare(const DLTensor* const* tensors);
  /// The variant that a step would get on a processor that can run them all.
  [[nodiscard]] const Variant& variant_for(const runtime::Step& step) const;
  /// Prepares and calls.
  std::vector<const Variant*> call(const DLTensor* const* tensors);
  std::vector<Tensor> run(const std::vector<Tensor>& arguments);

  int threads = runtime::machine().threads;

 private:
  Build build_;
  Tables tables_;
  std::vector<std::vector<stride0_variant>> entries_;
};

}  // namespace stride0
