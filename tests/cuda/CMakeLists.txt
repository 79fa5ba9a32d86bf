# Optimised and without sanitizers in every build, since it runs all of a test's kernels.
add_library(cuda_stand_in SHARED
  access.cpp arithmetic.cpp bits.cpp driver.cpp execute.cpp memory.cpp parse.cpp streams.cpp)
target_link_libraries(cuda_stand_in PRIVATE stride0_warnings)
target_compile_options(cuda_stand_in PRIVATE -O2)
set_target_properties(cuda_stand_in PROPERTIES
  OUTPUT_NAME cuda PREFIX lib SUFFIX .so.1 CXX_VISIBILITY_PRESET hidden)
# Nothing refers to its symbols: it is linked so that dlopen finds it before any real driver.
target_link_options(cuda_stand_in INTERFACE LINKER:--no-as-needed)
