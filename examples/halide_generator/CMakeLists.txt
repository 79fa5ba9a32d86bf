# Drives stride0's generator with Halide's own add_halide_library, and links that kernel, Halide's
# runtime and a stride0 library into one program. CMAKE_PREFIX_PATH needs stride0 and Halide.
cmake_minimum_required(VERSION 3.28)
project(halide_consumer C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(stride0 REQUIRED)
find_package(HalideHelpers REQUIRED)
get_filename_component(module ../add.mlir ABSOLUTE)

add_halide_library(add_rows FROM stride0::generator GENERATOR stride0_kernel
                   PARAMS "module=${module}" shapes=4x100,4x1 knobs=rows,vector:8)
stride0_add_library(add MODULES "${module}")

add_executable(app app.cpp)
target_link_libraries(app PRIVATE add_rows add)
