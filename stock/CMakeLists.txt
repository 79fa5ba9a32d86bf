# The stock library: `make stock` builds it, and `make stock-tune` tunes it first.
set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS stock.mlir.in)
file(READ stock.mlir.in template)
foreach(T f32 f64 f16 bf16 i32 i64)
  string(REPLACE "\${T}" "${T}" functions "${template}")
  string(APPEND text "${functions}")
endforeach()
set(module "${CMAKE_CURRENT_BINARY_DIR}/stock.mlir")
file(CONFIGURE OUTPUT "${module}" CONTENT "${text}" @ONLY)

set(database "${CMAKE_CURRENT_BINARY_DIR}/stock.db")
if(NOT EXISTS "${database}")
  file(TOUCH "${database}")
endif()
stride0_add_library(stride0_stock NAME stock MODULES "${module}" DB "${database}" OPTIONS --variants 12)

set(STRIDE0_STOCK_BUDGET 600 CACHE STRING "Seconds for each run of the stock library's sweep")
add_custom_target(stock_tune USES_TERMINAL VERBATIM
  COMMAND stride0 tune "${module}" --all-functions --db "${database}" --budget ${STRIDE0_STOCK_BUDGET})
