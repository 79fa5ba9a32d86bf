// Modules for the tests of GPU kernels, by name.
#pragma once

#include <string>

namespace stride0 {

/// One of those in gpu_modules.cpp, or else a workload as "suite/name". After a colon may follow
/// the type that takes the place of its f32.
std::string gpu_module(const std::string& name);

}  // namespace stride0
