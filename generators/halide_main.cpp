// A generator executable for Halide's own build tools. Its generator is called stride0_kernel.
#include <iostream>

#include "generators/kernel_generator.h"

HALIDE_REGISTER_GENERATOR(stride0::ModuleGenerator, stride0_kernel)

int main(int argc, char** argv) try {
  return Halide::Internal::generate_filter_main(argc, argv);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
