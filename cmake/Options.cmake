# Compiler settings, and the two shapes that our own targets take.

add_library(stride0_warnings INTERFACE)
target_include_directories(stride0_warnings INTERFACE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(stride0_warnings INTERFACE STRIDE0_VERSION="${PROJECT_VERSION}")
# The reference evaluator must round each operation, also where the processor can fuse them.
# Clang takes libstdc++ 12's stable_sort for a use of a deprecated function, and GCC 12 sees
# overlapping copies in std::string. A large frame must touch each page, or it could jump the guard
# of a small stack.
target_compile_options(stride0_warnings INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -Wno-deprecated-declarations -ffp-contract=off
  -fstack-clash-protection
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
  $<$<BOOL:${STRIDE0_WARNINGS_AS_ERRORS}>:-Werror>)

add_library(stride0_options INTERFACE)
target_link_libraries(stride0_options INTERFACE stride0_warnings)
if(STRIDE0_SANITIZE)
  # Halide's library does not export the type information that the vptr check needs.
  target_compile_options(stride0_options INTERFACE -fsanitize=${STRIDE0_SANITIZE}
    -fno-sanitize=vptr,function -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(stride0_options INTERFACE -fsanitize=${STRIDE0_SANITIZE})
  # Unoptimised, a file takes most of its time for these. Other builds would lose ccache's hits.
  target_precompile_headers(stride0_options INTERFACE <algorithm> <cmath> <functional> <map> <memory>
    <numeric> <optional> <ranges> <set> <span> <sstream> <variant> <vector>)
endif()

# A library of a folder's sources, except its programs.
function(stride0_folder folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "main\\.cpp$")
  add_library(stride0_${folder} STATIC ${sources})
  target_link_libraries(stride0_${folder} PUBLIC stride0_options ${ARGN})
endfunction()

# Kernels that are loaded at run time call back into the runtime, so all of it is linked and exported.
function(stride0_export_runtime target)
  target_link_libraries(${target} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,stride0_runtime>")
  set_property(TARGET ${target} PROPERTY LINK_LIBRARY_OVERRIDE_stride0_runtime WHOLE_ARCHIVE)
  target_link_options(${target} PRIVATE
    "LINKER:--export-dynamic-symbol=halide_*" "LINKER:--export-dynamic-symbol=stride0_*")
endfunction()

function(stride0_executable name sources)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARGN})
  stride0_export_runtime(${name})
  add_dependencies(${name} stride0_target_files)
endfunction()
