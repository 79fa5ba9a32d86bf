find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# With nanobind's own code in a package of its makers', one module serves every Python from 3.11.
nanobind_add_module(_call NOMINSIZE NB_SUPPRESS_WARNINGS
  BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11
  call.cpp interrupt.cpp openmp.cpp parts.cpp xla.cpp)
stride0_find_wheel(jaxlib jaxlib_root)  # for the header of XLA's foreign functions
target_include_directories(_call SYSTEM PRIVATE "${jaxlib_root}/include")
# Its copy of the runtime runs what Python compiles, and lends threads and memory to libraries.
target_link_libraries(_call PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,stride0_runtime>")
target_link_options(_call PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
                    "LINKER:-Bsymbolic")

if(SKBUILD)
  install(TARGETS _call LIBRARY DESTINATION .)
  return()
endif()

# The package as a wheel would lay it out, for tests and benchmarks: PYTHONPATH=build/python.
set(package "${CMAKE_CURRENT_BINARY_DIR}/stride0")
set_target_properties(_call PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
file(MAKE_DIRECTORY "${package}")
file(GLOB files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/stride0"
     stride0/*.py stride0/*.pyi stride0/*_front stride0/jax_calls)
foreach(file IN LISTS files)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/stride0/${file}" "${package}/${file}" SYMBOLIC)
endforeach()
file(CREATE_LINK "${PROJECT_BINARY_DIR}/bin" "${package}/bin" SYMBOLIC)
set(metadata "${CMAKE_CURRENT_BINARY_DIR}/stride0-${PROJECT_VERSION}.dist-info")
file(WRITE "${metadata}/METADATA" "Metadata-Version: 2.1\nName: stride0\nVersion: ${PROJECT_VERSION}\n")
file(WRITE "${metadata}/entry_points.txt" "[torch_dynamo_backends]\nstride0 = stride0.torch_front:backend\n")
