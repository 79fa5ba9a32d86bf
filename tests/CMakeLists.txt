find_package(GTest REQUIRED)

add_subdirectory(cuda)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_library(test_support STATIC random_reductions.cpp random_indexing.cpp gpu_modules.cpp random_loop.cpp random_module.cpp
  random_products.cpp random_stencil.cpp support.cpp ulp.cpp)
target_link_libraries(test_support PUBLIC stride0_cli GTest::gmock)
target_compile_definitions(test_support PUBLIC STRIDE0_SOURCE="${PROJECT_SOURCE_DIR}")
stride0_executable(unit_tests "${unit_sources}" test_support cuda_stand_in GTest::gtest_main)
# The tests' own code takes longer to optimise than to run.
target_compile_options(unit_tests PRIVATE -O0)
set(STRIDE0_SHARDS 2 CACHE STRING "The number of parts of the unit tests. Two of them run.")
foreach(shard 0 1)
  add_test(NAME unit_${shard} COMMAND unit_tests --gtest_brief=1)
  set_property(TEST unit_${shard} PROPERTY ENVIRONMENT
    GTEST_TOTAL_SHARDS=${STRIDE0_SHARDS} GTEST_SHARD_INDEX=${shard}
    ASAN_OPTIONS=detect_leaks=1:allocator_may_return_null=1:allow_user_poisoning=0
    "LSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp'")
endforeach()

if(STRIDE0_SANITIZE)
  target_precompile_headers(unit_tests PRIVATE <gmock/gmock.h>)
  add_custom_target(fuzzers)
  foreach(name module npy database shapes calls)
    stride0_executable(fuzz_${name} fuzz/${name}.cpp test_support)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${name})
  endforeach()
  return()
endif()

# Only compiled here, so that the linters see them.
file(GLOB fuzz_sources fuzz/*.cpp)
add_library(fuzz_objects OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
target_link_libraries(fuzz_objects PRIVATE test_support)

stride0_executable(measure_ulp measure_ulp.cpp test_support)
stride0_executable(large_tests large_tests.cpp test_support GTest::gtest_main)
set_target_properties(measure_ulp large_tests PROPERTIES EXCLUDE_FROM_ALL ON)

add_library(race_runtime OBJECT ${runtime_sources})
set_target_properties(race_runtime PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(race_runtime PUBLIC stride0_warnings stride0_runtime_headers)
target_compile_options(race_runtime PUBLIC -fsanitize=thread -O1 -g1)
add_executable(race_test race_test.cpp)
target_link_libraries(race_test PRIVATE race_runtime test_support GTest::gtest_main)
target_link_options(race_test PRIVATE -fsanitize=thread)
add_test(NAME races COMMAND race_test)

foreach(part commands library tuning recording gpu gpu_check cuda_driver python resources jax_front
             jax_answers jax_fallback jax_sizes jax_harnesses torch_front torch_order torch_numbers
             torch_leaving torch_rules torch_opinfo regions loops products scans sorts
             narrow_types complex manual)
  add_test(NAME ${part} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" COMMAND
    "${Python_EXECUTABLE}" -m pytest -q -p no:cacheprovider tests/end_to_end/test_${part}.py)
  set_tests_properties(${part} PROPERTIES ENVIRONMENT
    "STRIDE0_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endforeach()
# Beside another test, the tuner would find the machine busy and confirm nothing.
set_property(TEST tuning PROPERTY RUN_SERIAL ON)
set_property(TEST cuda_driver narrow_types complex APPEND PROPERTY ENVIRONMENT
  "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_stand_in>")
