# cmake -S . -B build -DCMAKE_PREFIX_PATH=<where stride0 is installed> [-DTUNED=<database>]
cmake_minimum_required(VERSION 3.20)
project(consumer C)

find_package(stride0 REQUIRED)
stride0_add_library(add MODULES ../add.mlir TARGET host DB "${TUNED}")

add_executable(app ../add.c)
target_link_libraries(app PRIVATE add)
