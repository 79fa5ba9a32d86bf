# What runs on a target machine, for each architecture: the runtime that generated libraries hold,
# and the runner of sweep bundles. stride0 finds them in ../lib/stride0, beside its own folder.

set(STRIDE0_FILES "${PROJECT_BINARY_DIR}/lib/stride0" CACHE INTERNAL "")
if(STRIDE0_TARGET_FILES_ONLY)
  set(STRIDE0_FILES "${STRIDE0_PARENT_FILES}")
else()
  # Copies, so that a cross compiler sees none of the host's headers.
  configure_file(runtime/abi/tables.h "${STRIDE0_FILES}/include/runtime/abi/tables.h" COPYONLY)
  configure_file(data/processors.db "${STRIDE0_FILES}" COPYONLY)
  configure_file(data/cost_model.txt "${STRIDE0_FILES}" COPYONLY)
  configure_file("${STRIDE0_DLPACK_HEADER}" "${STRIDE0_FILES}/include/dlpack/dlpack.h" COPYONLY)
endif()
add_library(stride0_runtime_headers INTERFACE)
target_include_directories(stride0_runtime_headers SYSTEM INTERFACE "${STRIDE0_FILES}/include")

file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS runtime/*.cpp)
set(folder "${STRIDE0_FILES}/${CMAKE_SYSTEM_PROCESSOR}")
if(STRIDE0_SANITIZE)
  # Users' programs link these files, so they are never sanitized. The enclosing build has them.
  file(CREATE_LINK "${PROJECT_BINARY_DIR}/../lib/stride0/${CMAKE_SYSTEM_PROCESSOR}" "${folder}" SYMBOLIC)
  add_custom_target(stride0_target_files)
  stride0_folder(runtime stride0_runtime_headers)
  return()
endif()

add_library(stride0_runtime STATIC ${runtime_sources})
target_link_libraries(stride0_runtime PUBLIC stride0_warnings stride0_runtime_headers)
# It must link without libstdc++.
target_compile_options(stride0_runtime PRIVATE
  -O2 -g0 -fno-exceptions -fno-rtti -fno-threadsafe-statics -U_GLIBCXX_ASSERTIONS)

# Their loops are left to the compiler's vectoriser.
set_source_files_properties(runtime/cpu/solver.cpp runtime/cpu/sorter.cpp PROPERTIES COMPILE_OPTIONS -O3)

# As a library, they get the flags that they have in their own folders, and ccache compiles each once.
file(GLOB sweep_sources CONFIGURE_DEPENDS autotune/measure/*.cpp autotune/search/*.cpp)
add_library(stride0_sweep OBJECT ${sweep_sources}
  autotune/bundle/manifest.cpp
  autotune/problems/made_up_data.cpp autotune/report/progress.cpp
  graph/ir/element.cpp graph/ir/tensor.cpp program/calls/call_shapes.cpp program/calls/calls.cpp
  schedules/boosting.cpp schedules/cell.cpp schedules/cost_model.cpp schedules/database.cpp
  schedules/schedule.cpp)
target_link_libraries(stride0_sweep PUBLIC stride0_runtime)
set_target_properties(stride0_sweep PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_executable(stride0_sweep_runner autotune/bundle/runner_main.cpp)
target_link_libraries(stride0_sweep_runner PRIVATE stride0_sweep)
stride0_export_runtime(stride0_sweep_runner)
target_link_options(stride0_sweep_runner PRIVATE -static-libstdc++ -static-libgcc -s)

set_target_properties(stride0_runtime PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${folder}")
set_target_properties(stride0_sweep_runner PROPERTIES
  OUTPUT_NAME sweep RUNTIME_OUTPUT_DIRECTORY "${folder}")
add_custom_target(stride0_target_files DEPENDS stride0_runtime stride0_sweep_runner)

find_program(STRIDE0_ARM_COMPILER aarch64-linux-gnu-g++)
if(STRIDE0_ARM_COMPILER AND NOT CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  include(ExternalProject)
  string(REPLACE "g++" "gcc" arm_c_compiler "${STRIDE0_ARM_COMPILER}")
  ExternalProject_Add(stride0_arm_files
    SOURCE_DIR "${PROJECT_SOURCE_DIR}" BUILD_ALWAYS ON INSTALL_COMMAND ""
    CMAKE_ARGS -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_BUILD_TYPE=Release
               "-DCMAKE_C_COMPILER=${arm_c_compiler}" "-DCMAKE_CXX_COMPILER=${STRIDE0_ARM_COMPILER}"
               "-DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}"
               "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}"
               -DCMAKE_INSTALL_PREFIX=<INSTALL_DIR>
               -DSTRIDE0_TARGET_FILES_ONLY=ON "-DSTRIDE0_PARENT_FILES=${STRIDE0_FILES}")
  add_dependencies(stride0_target_files stride0_arm_files)
endif()
