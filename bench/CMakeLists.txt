# Nothing here is built by default: see `make bench` and `make bench-stock`.
set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)
find_package(benchmark REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)

foreach(suite workloads wide reduce reduce_more indexed)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${suite}/shapes.txt)
  file(STRINGS ${suite}/shapes.txt lines REGEX "^[a-z]")
  foreach(line IN LISTS lines)
    string(REPLACE " " ";" fields "${line}")
    list(POP_FRONT fields name cached memory odd)
    set(module "${CMAKE_CURRENT_SOURCE_DIR}/${suite}/${name}.mlir")
    list(APPEND modules "${module}")
    list(APPEND all_shapes "--shapes=${name}:${cached}" "--shapes=${name}:${memory}" "--shapes=${name}:${odd}")
    string(APPEND rows "STRIDE0_WORKLOAD(${suite}, ${name}, \"${cached}\", \"${memory}\", \"${odd}\")\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT workload_list.inc CONTENT "${rows}")

set(STRIDE0_BENCH_BUDGET 600 CACHE STRING "Seconds for tuning the workloads")
set(database "${CMAKE_CURRENT_BINARY_DIR}/workloads.db")
add_custom_command(OUTPUT "${database}" USES_TERMINAL VERBATIM
  COMMAND "$<TARGET_FILE:stride0>" tune ${modules} ${all_shapes} --budget ${STRIDE0_BENCH_BUDGET}
          --db "${database}" --report workloads.html)
add_custom_target(bench_database DEPENDS "${database}")
stride0_add_library(untuned MODULES ${modules})
stride0_add_library(tuned MODULES ${modules} DB "${database}")
stride0_add_library(dynamic MODULES dynamic.mlir)
file(GLOB cliff_modules CONFIGURE_DEPENDS cliffs/*.mlir)
stride0_add_library(cliffs MODULES ${cliff_modules})

# Functions that add 1 to each of many arguments.
set(many "${CMAKE_CURRENT_BINARY_DIR}/many.mlir")
set(type "tensor<?xf32>")
foreach(count 8 200)
  foreach(list parameters body results types)
    set(${list} "")
  endforeach()
  foreach(i RANGE 1 ${count})
    list(APPEND parameters "%x${i}: ${type}")
    string(APPEND body "  %y${i} = chlo.broadcast_add %x${i}, %one : (${type}, tensor<f32>) -> ${type}\n")
    list(APPEND results "%y${i}")
    list(APPEND types "${type}")
  endforeach()
  string(APPEND functions "func.func @of_${count}(${parameters}) -> (${types}) {\n"
    "  %one = stablehlo.constant dense<1.0> : tensor<f32>\n${body}  return ${results} : ${types}\n}\n")
endforeach()
string(REPLACE ";" ", " functions "${functions}")
file(CONFIGURE OUTPUT "${many}" CONTENT "${functions}")
stride0_add_library(many MODULES "${many}")

function(add_bench name)
  stride0_executable(${name} ${name}.cpp stride0_autotune benchmark::benchmark ${ARGN})
  target_compile_definitions(${name} PRIVATE STRIDE0_BENCH="${CMAKE_CURRENT_SOURCE_DIR}")
  target_include_directories(${name} SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
endfunction()
add_bench(bench_workloads untuned tuned)
add_bench(bench_dynamic dynamic)
add_bench(bench_cliffs cliffs many)
target_compile_definitions(bench_cliffs PRIVATE STRIDE0_MANY="${many}")
add_bench(bench_stock stride0_stock Eigen3::Eigen)
target_compile_options(bench_stock PRIVATE -O3 -march=native)

# The linters need these libraries' headers, but not their code.
set(headers "${CMAKE_CURRENT_BINARY_DIR}/headers")
add_custom_target(bench_headers VERBATIM
  COMMAND stride0 compile ${modules} --name tuned --header-only -o "${headers}"
  COMMAND stride0 compile ${modules} --name untuned --header-only -o "${headers}"
  COMMAND stride0 compile "${CMAKE_CURRENT_SOURCE_DIR}/dynamic.mlir" --header-only -o "${headers}"
  COMMAND stride0 compile ${cliff_modules} --name cliffs --header-only -o "${headers}"
  COMMAND stride0 compile "${many}" --header-only -o "${headers}"
  COMMAND stride0 compile "${PROJECT_BINARY_DIR}/stock/stock.mlir" --header-only -o "${headers}"
  COMMAND stride0 compile "${PROJECT_SOURCE_DIR}/examples/add.mlir" --header-only -o "${headers}")
