# Halide and DLPack come from PyPI wheels; the rest from the system. tools/setup.sh installs them.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
function(stride0_find_wheel package folder)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT found)
    message(FATAL_ERROR "${Python_EXECUTABLE} lacks ${package}: pip install -r tools/requirements/build.txt")
  endif()
  set(${folder} "${found}" PARENT_SCOPE)
endfunction()

# Debian's DLPack is 0.6. Its makers publish 1.x in this wheel.
stride0_find_wheel(tvm_ffi tvm_ffi_root)
set(STRIDE0_DLPACK_HEADER "${tvm_ffi_root}/include/dlpack/dlpack.h")

stride0_find_wheel(halide STRIDE0_HALIDE_ROOT)
find_package(Halide 21 REQUIRED PATHS "${STRIDE0_HALIDE_ROOT}/lib64/cmake/Halide"
             "${STRIDE0_HALIDE_ROOT}/lib64/cmake/HalideHelpers" NO_DEFAULT_PATH)
add_library(stride0_halide INTERFACE)
target_link_libraries(stride0_halide INTERFACE Halide::Halide)

set(llvm_hint /usr/lib/llvm-22)
find_path(STRIDE0_MLIR_INCLUDE mlir/IR/Operation.h HINTS ${llvm_hint}/include)
find_library(STRIDE0_MLIR_LIBRARY libMLIR.so.22.1 HINTS ${llvm_hint}/lib)
find_library(STRIDE0_LLVM_LIBRARY libLLVM.so.22.1 HINTS ${llvm_hint}/lib)
find_path(STRIDE0_CLI11_INCLUDE CLI/CLI.hpp)
find_path(STRIDE0_HIGHWAY_INCLUDE hwy/contrib/sort/vqsort-inl.h)
foreach(need MLIR_INCLUDE MLIR_LIBRARY LLVM_LIBRARY CLI11_INCLUDE HIGHWAY_INCLUDE)
  if(NOT STRIDE0_${need})
    message(FATAL_ERROR "STRIDE0_${need} was not found. stride0 needs MLIR and LLVM 22, CLI11 and "
      "Highway. On Debian 12: apt-get install libmlir-22-dev llvm-22-dev libcli11-dev libhwy-dev")
  endif()
endforeach()

add_library(stride0_llvm INTERFACE)
target_include_directories(stride0_llvm SYSTEM INTERFACE
  "${STRIDE0_MLIR_INCLUDE}" "${STRIDE0_CLI11_INCLUDE}")
target_link_libraries(stride0_llvm INTERFACE "${STRIDE0_LLVM_LIBRARY}")
add_library(stride0_mlir INTERFACE)
target_link_libraries(stride0_mlir INTERFACE "${STRIDE0_MLIR_LIBRARY}" stride0_llvm)
