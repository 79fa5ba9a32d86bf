# stride0_add_library(<target> MODULES <file>...
#                     [NAME <name>] [TARGET <stride0 target>] [DB <file>] [FUNCTION <name>]
#                     [SHAPES <shapes>...] [OPTIONS <argument>...] [SHARED])
#
# Makes a target to link, with the header <name>.h. NAME defaults to <target>. The library is built
# again when a module, the database or stride0 itself changes. Its folder is in the target's
# property STRIDE0_FOLDER.
function(stride0_add_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED" "NAME;TARGET;DB;FUNCTION" "MODULES;SHAPES;OPTIONS")
  if(NOT arg_MODULES OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: stride0_add_library(<target> MODULES <file>... [NAME <name>] "
      "[TARGET <target>] [DB <file>] [FUNCTION <name>] [SHAPES ...] [OPTIONS ...] [SHARED])")
  endif()
  if(NOT arg_NAME)
    string(MAKE_C_IDENTIFIER "${target}" arg_NAME)
  endif()

  set(inputs)
  foreach(module IN LISTS arg_MODULES)
    get_filename_component(module "${module}" ABSOLUTE)
    list(APPEND inputs "${module}")
  endforeach()
  set(arguments ${inputs} --name "${arg_NAME}" ${arg_OPTIONS})
  if(arg_DB)
    get_filename_component(database "${arg_DB}" ABSOLUTE)
    list(APPEND arguments --db "${database}")
    list(APPEND inputs "${database}")
  endif()
  if(arg_TARGET)
    list(APPEND arguments --target "${arg_TARGET}")
  endif()
  if(arg_FUNCTION)
    list(APPEND arguments --function "${arg_FUNCTION}")
  endif()
  foreach(shapes IN LISTS arg_SHAPES)
    list(APPEND arguments "--shapes=${shapes}")
  endforeach()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.stride0")
  set(static "${folder}/lib/lib${arg_NAME}.a")
  set(shared "${folder}/lib/lib${arg_NAME}.so")
  add_custom_command(
    OUTPUT "${static}" "${shared}" "${folder}/include/${arg_NAME}.h"
    COMMAND stride0::stride0 compile ${arguments} -o "${folder}"
    DEPENDS stride0::stride0 ${inputs}
    COMMENT "Compiling the stride0 library ${arg_NAME}"
    VERBATIM)
  add_custom_target(${target}_generate DEPENDS "${static}")

  add_library(${target} INTERFACE)
  add_dependencies(${target} ${target}_generate)
  target_include_directories(${target} SYSTEM INTERFACE "${folder}/include")
  if(arg_SHARED)
    target_link_libraries(${target} INTERFACE "${shared}")
  else()
    target_link_libraries(${target} INTERFACE "${static}" m)
  endif()
  set_target_properties(${target} PROPERTIES STRIDE0_FOLDER "${folder}")
endfunction()
