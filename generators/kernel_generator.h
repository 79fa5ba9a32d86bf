// The Halide generators. This is the one header that exposes Halide, since a generator is Halide's
// own kind of class.
#pragma once

#include <Halide.h>

#include "schedules/variant.h"

namespace stride0 {

/// Declares, defines and schedules one variant of a kernel. Its inputs are `input0`, `input1`, ...
/// and its output is a tuple. All have the layout's rank, innermost axis first.
template <typename Derived>
class VariantGenerator : public Halide::Generator<Derived> {
 private:
  friend Derived;
  VariantGenerator() = default;

  void declare(const Kernel& kernel, const Variant& variant);
  void define();

  Kernel kernel_;
  Variant variant_;
  std::vector<Halide::GeneratorInput<Halide::Buffer<>>*> inputs_;
  Halide::GeneratorOutput<Halide::Buffer<>>* output_ = nullptr;
};

/// For stride0 itself, which has the kernel in memory.
class KernelGenerator : public VariantGenerator<KernelGenerator> {
 public:
  void configure() { declare(*kernel, *variant); }
  void generate() { define(); }

  const Kernel* kernel = nullptr;
  const Variant* variant = nullptr;
};

/// For Halide's own tools, such as add_halide_library. It builds the last kernel of a module, for
/// the pattern that `shapes` give.
class ModuleGenerator : public VariantGenerator<ModuleGenerator> {
 public:
  Halide::GeneratorParam<std::string> module{"module", ""};
  Halide::GeneratorParam<std::string> function{"function", ""};
  Halide::GeneratorParam<std::string> shapes{"shapes", ""};
  /// As --schedule, but spelled `rows,vector:8`: Halide refuses a value with `=` in it.
  Halide::GeneratorParam<std::string> knobs{"knobs", ""};

  void configure();
  void generate() { define(); }
};

}  // namespace stride0
