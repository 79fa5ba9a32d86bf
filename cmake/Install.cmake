# A relocatable installation. The package carries Halide, and uses the system's MLIR and LLVM. A
# wheel carries those, and uses Halide's own wheel.

add_executable(stride0::stride0 ALIAS stride0)
set_target_properties(stride0-generator PROPERTIES EXPORT_NAME generator)

get_filename_component(llvm_folder "${STRIDE0_MLIR_LIBRARY}" DIRECTORY)
if(SKBUILD)
  set(halide_folder "$ORIGIN/../../halide/lib64")
  set(llvm_folder "$ORIGIN/../lib")
  # This older kind of search path also serves the libraries' own needs.
  target_link_options(stride0 PRIVATE LINKER:--disable-new-dtags)
  target_link_options(stride0-generator PRIVATE LINKER:--disable-new-dtags)
  install(CODE "set(program \"$<TARGET_FILE:stride0>\")")
  install(SCRIPT cmake/CarryLibraries.cmake)
else()
  set(halide_folder "$ORIGIN/../lib/stride0")
  install(IMPORTED_RUNTIME_ARTIFACTS Halide::Halide LIBRARY DESTINATION lib/stride0)
  install(FILES "${STRIDE0_HALIDE_ROOT}/share/doc/Halide/LICENSE.txt"
          DESTINATION share/doc/stride0 RENAME LICENSE-Halide)
  install(FILES LICENSE README.md DESTINATION share/doc/stride0)
  install(DIRECTORY docs examples DESTINATION share/doc/stride0)
endif()
set_target_properties(stride0 stride0-generator PROPERTIES
  INSTALL_RPATH "${halide_folder};${llvm_folder}")

install(TARGETS stride0 stride0-generator EXPORT stride0Targets RUNTIME DESTINATION bin)
install(DIRECTORY "${STRIDE0_FILES}" DESTINATION lib USE_SOURCE_PERMISSIONS)
install(EXPORT stride0Targets NAMESPACE stride0:: DESTINATION lib/cmake/stride0)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(stride0ConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES cmake/stride0Config.cmake cmake/stride0Library.cmake
              "${PROJECT_BINARY_DIR}/stride0ConfigVersion.cmake"
        DESTINATION lib/cmake/stride0)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_CONTACT "stride0 maintainers")
set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
set(CPACK_PACKAGING_INSTALL_PREFIX "")
include(CPack)
