# Optimised and without sanitizers in every build, since it runs all of a test's kernels.
add_library(cuda_stand_in SHARED
  access.cpp arithmetic.cpp bits.cpp driver.cpp execute.cpp memory.cpp parse.cpp races.cpp
  state.cpp streams.cpp)
target_link_libraries(cuda_stand_in PRIVATE stride0_warnings)
target_compile_options(cuda_stand_in PRIVATE -O2)
set_target_properties(cuda_stand_in PROPERTIES
  OUTPUT_NAME cuda PREFIX lib SUFFIX .so.1 CXX_VISIBILITY_PRESET hidden)
# Nothing refers to its symbols: it is linked so that dlopen finds it before any real driver.
target_link_options(cuda_stand_in INTERFACE LINKER:--no-as-needed)

if(NOT STRIDE0_SANITIZE)
  add_executable(stand_in_test stand_in_test.cpp)
  target_link_libraries(stand_in_test PRIVATE
    stride0_warnings cuda_stand_in GTest::gmock GTest::gtest_main ${CMAKE_DL_LIBS})
  add_test(NAME stand_in COMMAND stand_in_test --gtest_brief=1)
endif()
