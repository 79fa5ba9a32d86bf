# Gives the programs stride0::stride0 and stride0::generator, and stride0_add_library().
include("${CMAKE_CURRENT_LIST_DIR}/stride0Targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/stride0Library.cmake")
